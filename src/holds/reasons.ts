import type { HoldRow } from '../core/index.js';

export const NO_REASON = 'No reason was given.';
const ALSO = ' · Also paused by ';
/** A program that keeps pausing, with a new reason each time, must not make a hold grow for ever. */
const MOST_ADDED = 20;

/** The reason of a pause that is asked for again: what it had, and then anything new. */
export function withReason(hold: HoldRow, { author, reason }: Pick<HoldRow, 'author' | 'reason'>): string {
  const [first, ...added] = hold.reason.split(ALSO);
  const own = `${author}: ${reason}`;
  const isKnown = added.includes(own) || (author === hold.author && [first, NO_REASON].includes(reason));
  return isKnown ? hold.reason : [first, ...[...added, own].slice(-MOST_ADDED)].join(ALSO);
}
