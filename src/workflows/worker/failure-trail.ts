import type { Blame } from '../progress.js';
import type { StepRow } from '../rows.js';

/**
 * Calls and children are known by their content, so one on record is the very one that the code asks for, and is
 * never made twice. These are known by a name at most, and one from a `catch` could pass for another.
 */
const REPEATABLE = new Set<StepRow['kind']>(['step', 'sleep', 'callback', 'value']);

/** Follows what a run's code does about the failures that it is given. Each is known by its `seen`. */
export class FailureTrail {
  /** The latest failure on the branch that the code is running, or 0. */
  #current = 0;
  /** The last result, if that was a failure. */
  #last: number | undefined;
  #errors: WeakMap<object, number> | undefined;
  readonly #aftermath: { key: string; failure: number }[] = [];

  /** Notes a request, and returns the branch to give back with its result. */
  asked(kind: StepRow['kind'], key: string): number {
    const failure = this.#current;
    if (failure > 0 && REPEATABLE.has(kind)) this.#aftermath.push({ key, failure });
    return failure;
  }

  completed(branch: number): void {
    this.#current = branch;
    this.#last = undefined;
  }

  failed(seen: number, error: Error): void {
    this.#current = seen;
    this.#last = seen;
    this.#errors ??= new WeakMap();
    this.#errors.set(error, seen);
  }

  /** The failure that lies behind an error, as far as that can be told. */
  blame(error: unknown): Blame | undefined {
    const chain = new Set([error]);
    const found: number[] = [];
    for (const each of chain) {
      if (!(each instanceof Error)) continue;
      const seen = this.#errors?.get(each);
      if (seen !== undefined) found.push(seen);
      else
        for (const inner of [each.cause, each instanceof AggregateError && each.errors].flat())
          chain.add(inner);
    }
    const seen = found.sort((a, b) => a - b)[0] ?? this.#last;
    if (seen === undefined) return undefined;
    // Code that gathers its errors went on with its work after each, and that work stands.
    if ([...chain].some((each) => each instanceof AggregateError)) return { seen, aftermath: [] };
    return {
      seen,
      aftermath: this.#aftermath.filter(({ failure }) => failure >= seen).map(({ key }) => key),
    };
  }
}
