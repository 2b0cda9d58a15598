import type { Delivery } from '../adapters/adapter.js';
import type { Clock } from '../basics/clock.js';
import { MINUTE } from '../basics/time.js';
import type { Leased } from './call.js';

/** Thousands of other groups may have their turn before the message has its next. */
const KEPT_FOR = 10 * MINUTE;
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

  has({ batch, id }: Leased): boolean {
    return this.#byId.size > 0 && this.#byId.has(batch.formatId(id));
  }

  take({ id, to }: Delivery): Rendered | undefined {
    if (this.#byId.size === 0) return undefined;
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
