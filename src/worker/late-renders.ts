import type { Delivery } from '../adapters/adapter.js';
import type { Clock } from '../basics/clock.js';
import { MINUTE } from '../basics/time.js';

const KEPT_FOR = MINUTE;
const MAX_CHARACTERS = 32 * 2 ** 20;

export interface Rendered {
  payloadJson: string | undefined;
  cost: number;
}

/** Payloads that took too long to make for their slots. Each is kept for its message's next slot, which it then meets. */
export class LateRenders {
  readonly #clock: Clock;
  /** Oldest first. */
  readonly #byId = new Map<string, Rendered & { to: string | undefined; until: number }>();
  #characters = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  keep({ id, to, payloadJson }: Delivery, cost: number): void {
    const now = this.#clock.now();
    this.#remove(id);
    for (const [oldest, { until }] of this.#byId) {
      if (until > now && this.#characters < MAX_CHARACTERS) break;
      this.#remove(oldest);
    }
    this.#byId.set(id, { payloadJson, cost, to, until: now + KEPT_FOR });
    this.#characters += payloadJson?.length ?? 0;
  }

  take({ id, to }: Delivery): Rendered | undefined {
    const kept = this.#remove(id);
    return kept && kept.to === to && kept.until > this.#clock.now() ? kept : undefined;
  }

  #remove(id: string) {
    const kept = this.#byId.get(id);
    this.#byId.delete(id);
    this.#characters -= kept?.payloadJson?.length ?? 0;
    return kept;
  }
}
