import type { Effect } from '../effects.js';
import type { StepRow } from '../rows.js';
import type { StepContext } from '../types.js';
import type { Asked } from './blame.js';

/** What the code asks for. */
export interface Request extends Pick<StepRow, 'kind' | 'name'> {
  /** Equal for requests that mean the same. Equal requests are told apart by counting them. */
  identity: string;
  decode(value: string | null): unknown;
  /** One of these two is done if the step is not on record. */
  effect?: Effect;
  work?: (step: StepContext) => unknown;
  target?: string;
}

const ignore = () => {};

/** A step that the code has asked for, or that is on record, until the code has been given its result. */
export class Step {
  request: Request | undefined;
  /** As `FailureTrail.asked` gave it. */
  trail: Asked | undefined;
  row: StepRow | undefined;
  /** It is on record, and its result is to come from outside. */
  waiting = false;
  resolve: (value: unknown) => void = ignore;
  #reject: (error: unknown) => void = ignore;
  readonly result = new Promise((resolve, reject) => {
    this.resolve = resolve;
    this.#reject = reject;
  });

  constructor(readonly key: string) {}

  /** The code may come to await a failed step only later, which must not end the process. */
  reject(error: unknown): void {
    this.result.catch(ignore);
    this.#reject(error);
  }
}
