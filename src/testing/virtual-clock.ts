import { EventEmitter } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Cancel, Clock, Simulation } from '../basics/clock.js';
import type { Duration, Instant } from '../basics/time.js';
import { durationSchema, instantSchema } from '../basics/time-schemas.js';
import { validate } from '../basics/validate.js';

interface Timer {
  at: number;
  callback: () => void;
}

/** A call that takes this long in real time is taken to hang, and virtual time moves on without it. */
const HUNG_AFTER = 2000;

/** Time that moves only when told to, and only once storage and calls have caught up. */
export class VirtualClock implements Clock {
  #now: number;
  /** Sorted with the earliest last. */
  #timers: Timer[] = [];
  #idleTimers = new Set<Timer>();
  #storage = 0;
  #calls = new Set<object>();
  #sleepers = 0;
  #changed: (() => void) | undefined;

  readonly simulation: Simulation = {
    hints: new EventEmitter<{ hint: [string] }>().setMaxListeners(0),
    settled: () => this.settle(),
    busy: (kind) => {
      const call = {};
      if (kind === 'call') this.#calls.add(call);
      else this.#storage++;
      return () => {
        if (kind === 'call') this.#calls.delete(call);
        else this.#storage--;
        this.#changed?.();
      };
    },
  };

  constructor(start: number) {
    this.#now = start;
  }

  now(): number {
    return this.#now;
  }

  after(ms: number, callback: () => void): Cancel {
    const timer = { at: this.#now + Math.max(0, ms), callback };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => {
      const index = this.#timers.lastIndexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  idleAfter(ms: number, callback: () => void): Cancel {
    const timer = { at: this.#now + ms, callback };
    this.#idleTimers.add(timer);
    return () => this.#idleTimers.delete(timer);
  }

  /** For use inside a handler or fake provider: makes that call take `duration` of virtual time. */
  sleep(duration: Duration): Promise<void> {
    this.#sleepers++;
    this.#changed?.();
    return new Promise((resolve) =>
      this.after(validate(durationSchema, duration, 'duration'), () => {
        this.#sleepers--;
        resolve();
      }),
    );
  }

  /** Moves time on, running everything that falls due on the way. */
  async advance(duration: Duration): Promise<void> {
    const end = this.#now + validate(durationSchema, duration, 'duration');
    while (await this.step(end));
  }

  /** Moves to the next timer, or to `end` if that comes first. Says whether it ran a timer. */
  async step(end: number): Promise<boolean> {
    await this.settle();
    this.#now = Math.max(this.#now, Math.min(end, this.#timers.at(-1)?.at ?? end));
    const ranIdle = this.#runIdleTimers();
    if (ranIdle) await this.settle();
    if ((this.#timers.at(-1)?.at ?? Number.POSITIVE_INFINITY) > this.#now) return ranIdle || this.#now < end;
    while ((this.#timers.at(-1)?.at ?? Number.POSITIVE_INFINITY) <= this.#now) this.#timers.pop()?.callback();
    return true;
  }

  /** Moves time on with nothing running, as when the event loop stalls. Timers then fire late. */
  stall(duration: Duration): void {
    this.#now += validate(durationSchema, duration, 'duration');
  }

  /** Waits until nothing more can happen without time moving. */
  async settle(): Promise<void> {
    do {
      while (this.#isBusy()) await this.#change();
      await nextTurn();
    } while (this.#isBusy());
  }

  #isBusy(): boolean {
    return this.#storage > 0 || this.#calls.size > this.#sleepers;
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      const giveUp = setTimeout(() => {
        if (this.#storage === 0)
          this.#calls = new Set([...this.#calls].slice(this.#calls.size - this.#sleepers));
        resolve();
      }, HUNG_AFTER);
      const other = this.#changed;
      this.#changed = () => {
        this.#changed = undefined;
        clearTimeout(giveUp);
        other?.();
        resolve();
      };
    });
  }

  #runIdleTimers(): boolean {
    const due = [...this.#idleTimers].filter(({ at }) => at <= this.#now);
    for (const timer of due) if (this.#idleTimers.delete(timer)) timer.callback();
    return due.length > 0;
  }
}

/**
 * A clock for `createGatun({ clock })` that runs an hour of traffic without waiting an hour.
 *
 * @example
 * const clock = virtualClock();
 * const gatun = await createGatun({ database, providers, clock });
 * await clock.advance('1h');
 */
export function virtualClock(start: Instant = '2030-01-01T00:00:00Z'): VirtualClock {
  return new VirtualClock(validate(instantSchema, start, 'start'));
}
