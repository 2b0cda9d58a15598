import { hash } from 'node:crypto';
import { publicId, type RunTerms } from '../rows.js';
import type { StepContext } from '../types.js';

interface Owner {
  readonly run: RunTerms;
  readonly signal: AbortSignal;
}

/** Most steps use neither field, and both cost something to make. */
export class LazyStepContext implements StepContext {
  readonly #execution: Owner;
  readonly #key: string;

  constructor(execution: Owner, key: string) {
    this.#execution = execution;
    this.#key = key;
  }

  get id(): string {
    return `${publicId(this.#execution.run)}_${hash('sha256', this.#key, 'hex').slice(0, 16)}`;
  }

  get signal(): AbortSignal {
    return this.#execution.signal;
  }
}
