import { NEVER } from '../basics/time.js';

export interface GuardRules {
  sample: number;
  threshold: number;
}

/** The latest final answers in one lane, from its first permanent failure on. */
export interface GuardTally {
  /** `x` for a permanent failure and `.` for a success, oldest first. */
  recent: string;
  /** Every failure in `recent` came at or after this time. */
  since: number;
  /** When the present block of `sample` answers began, and how many it has. The next block moves `since` here. */
  blockAt: number;
  blockSize: number;
}

/**
 * How many calls may be under way before a provider's first success. With a high limit and slow replies,
 * thousands would otherwise have begun by the time that the guard had its sample.
 */
export function callsOnTrust({
  guard,
  isolated,
  queue,
}: {
  guard?: GuardRules;
  isolated: boolean;
  queue?: object;
}): number {
  return guard && !isolated && !queue ? 3 * guard.sample : NEVER;
}

export function failuresToTrip({ sample, threshold }: GuardRules): number {
  return Math.ceil(sample * threshold - 1e-9);
}

/** With this many successes, a sample can no longer trip the guard. */
export function successesToPass(rules: GuardRules): number {
  return rules.sample - failuresToTrip(rules) + 1;
}

export function failuresIn({ recent }: GuardTally): number {
  return recent.replaceAll('.', '').length;
}

/** Returns the tally to keep: none while it holds no failure. */
export function tallyAnswer(
  previous: GuardTally | undefined,
  failed: boolean,
  rules: GuardRules,
  now: number,
): GuardTally | undefined {
  if (!previous && !failed) return undefined;
  const tally = previous ?? { recent: '', since: now, blockAt: now, blockSize: 0 };
  if (++tally.blockSize > rules.sample)
    Object.assign(tally, { since: tally.blockAt, blockAt: now, blockSize: 1 });
  tally.recent = (tally.recent + (failed ? 'x' : '.')).slice(-rules.sample);
  return tally.recent.includes('x') ? tally : undefined;
}

export function trips(tally: GuardTally, rules: GuardRules): boolean {
  return tally.recent.length >= rules.sample && failuresIn(tally) >= failuresToTrip(rules);
}
