import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { type Cancel, monotonic } from '../../basics/clock.js';
import { SECOND } from '../../basics/time.js';

const REQUESTS = 'http.server.request.start';
/** Health checks and an open dashboard stay well below this many requests a second. */
const SERVING = 20;

/** Tells whether this process is serving HTTP requests, whichever framework takes them. */
export class HostTraffic {
  #secondBegan = 0;
  #requests = 0;
  #servingUntil = 0;

  get isServing(): boolean {
    return monotonic() < this.#servingUntil;
  }

  watch(): Cancel {
    const onRequest = () => this.#count(monotonic());
    subscribe(REQUESTS, onRequest);
    return () => void unsubscribe(REQUESTS, onRequest);
  }

  #count(now: number): void {
    if (now - this.#secondBegan > SECOND) {
      this.#secondBegan = now;
      this.#requests = 0;
    }
    if (++this.#requests >= SERVING) this.#servingUntil = now + 2 * SECOND;
  }
}
