import { groupBy } from '../../basics/collections.js';
import type { Blame } from '../progress.js';
import type { StepRow } from '../rows.js';

/** Where a line of the code stands to the run's failures. Each is known by its `seen`, and 0 is none. */
export interface Branch {
  /** The latest failure that it follows from. */
  failure: number;
  /** The latest failure whose retry changes when it runs: one that it follows from, or slept through. */
  shiftedBy: number;
}

/** A request that the code made after it had been given a failure. */
export interface Asked extends Branch, Pick<StepRow, 'kind' | 'name'> {
  key: string;
  /** The latest failure of any branch at the time. */
  after: number;
  completed: boolean;
}

export interface Ending {
  failed: Pick<StepRow, 'kind' | 'name'> & { seen: number };
  /** The code threw its errors together. It went on with its work after each, and that work stands. */
  gathered: boolean;
  asked: readonly Asked[];
  timesAsked(request: Asked): number;
}

/**
 * Calls and children are known by their content, so one on record is the very one that the code asks for, and is
 * never made twice. These are known by a name at most, and one from a `catch` could pass for another.
 */
const REPEATABLE = new Set<StepRow['kind']>(['step', 'sleep', 'callback', 'value']);

const labelOf = ({ kind, name }: Pick<StepRow, 'kind' | 'name'>) => `${kind} ${name}`;
const isCounted = ({ kind }: Asked) => kind === 'step' || kind === 'callback';
const isChance = ({ kind, name }: Asked) => kind === 'value' && name !== 'now';

/**
 * What a retry must do about the requests that came after a failure.
 *
 * Once the failed step succeeds, the code makes requests that it skipped, ahead of those on record. A step that is
 * found by counting could then be given the result, or the id, of the next item in a loop. Where the record shows
 * that risk the retry is barred. Elsewhere the count is fixed, so that a request too many parks the run.
 */
export function assess({ failed, gathered, asked, timesAsked }: Ending): Blame {
  const since = asked.filter(({ after }) => after >= failed.seen);
  // A time goes stale. A random value does not, and may be in a call that a retry must find again.
  const isRedone = (each: Asked) =>
    !gathered && each.failure >= failed.seen && REPEATABLE.has(each.kind) && !isChance(each);
  const shifted = since.filter(({ shiftedBy }) => shiftedBy >= failed.seen);
  const steps = shifted.filter((each) => each.completed && isCounted(each));

  const isLikeFailed = (each: Asked) => labelOf(each) === labelOf(failed);
  const wentOn = gathered || steps.some(isLikeFailed);
  const keptLabels = groupBy(
    since.filter((each) => each.completed && !isRedone(each)),
    labelOf,
  );
  const isMistakable = (step: Asked) =>
    wentOn || !isRedone(step) ? timesAsked(step) > 1 : keptLabels.has(labelOf(step));
  // A random value is found by the result before it, and a call that held a lost one would be made again.
  const lastCall = shifted.findLastIndex(({ kind, completed }) => completed && !REPEATABLE.has(kind));
  const lostChance = gathered ? shifted.slice(0, Math.max(0, lastCall)).find(isChance) : undefined;
  // With one request for each item of a loop, the failed item has skipped none.
  const skippedNone = shifted.every(
    (each) => isLikeFailed(each) || each.kind === 'sleep' || each.kind === 'value',
  );
  const bar = skippedNone ? undefined : (steps.find(isMistakable) ?? lostChance);

  return {
    seen: failed.seen,
    aftermath: since.filter(isRedone).map(({ key }) => key),
    counts: bar
      ? [{ key: bar.key, mostAsked: 0 }]
      : steps
          .filter((step) => !isRedone(step))
          .map((step) => ({ key: step.key, mostAsked: timesAsked(step) })),
  };
}
