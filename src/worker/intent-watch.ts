import type { Cancel } from '../basics/clock.js';
import { INTENTS_HINT } from '../core/index.js';
import { settleIntents } from '../runtime/intents.js';
import { Repeat } from '../runtime/repeat.js';
import type { Runtime } from '../runtime/runtime.js';
import { EVERYTHING } from '../store/store.js';

/** One worker's part in applying what callers' transactions have asked for. */
export class IntentWatch {
  readonly #runtime: Runtime;
  readonly #check: Repeat;
  #stopListening: Cancel | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#check = new Repeat(runtime, "Applying a transaction's changes", async () => {
      await settleIntents(runtime);
      return runtime.pollInterval;
    });
  }

  /** Resolves once what was committed before has been applied, so that the worker sends to nobody who has left. */
  async start(): Promise<void> {
    if (this.#runtime.dialect !== 'postgres') return;
    await settleIntents(this.#runtime);
    this.#stopListening = await this.#runtime.onHint((topic) => {
      if (topic === INTENTS_HINT || topic === EVERYTHING) this.#check.now();
    });
    this.#check.now();
  }

  async stop(): Promise<void> {
    this.#stopListening?.();
    await this.#check.stop();
  }
}
