import { HOUR, SECOND } from '../../basics/time.js';
import type { Ledger } from '../ledger/ledger.js';
import { slice, type Troubles, troublesOf } from '../ledger/span.js';
import { isInternal } from '../tags.js';
import { fail } from './fail.js';
import { giveBack, postpone } from './leases.js';
import type { LeasedSpan } from './protocol.js';

/** Workers die for many reasons, so at first their messages go again at once. */
const FREE_LAPSES = 2;
const FIRST_WAIT = 10 * SECOND;
const MAX_LAPSES = 8;

/**
 * Puts back the messages of a worker that died or froze. One of them may be what kills it, and nobody knows which.
 * So after a few times each waits for a time of its own, and the rest get through without it.
 */
export async function giveBackLapsed(ledger: Ledger, leased: readonly LeasedSpan[]): Promise<void> {
  const suspects: [LeasedSpan, lapses: number][] = [];
  for (const span of leased) {
    const troubles = troublesOf(span);
    const lapses = (troubles.lapses ?? 0) + 1;
    const isSuspect = lapses > FREE_LAPSES && !span.cancelled;
    const noted: Troubles = { ...troubles, lapses, ...(isSuspect && { mayHaveArrived: true }) };
    const marked = { ...span, troubles: JSON.stringify(noted) };
    if (!isSuspect) giveBack(ledger, marked);
    else
      for (let offset = 0; offset < span.count; offset++) suspects.push([slice(marked, offset, 1), lapses]);
  }

  await ledger.groups.load(suspects.map(([{ grp }]) => grp));
  // Only a message that was there alone can be blamed. One that wakes a run is never given up.
  const mayBlame = suspects.length === 1 && !isInternal(ledger.provider);
  for (const [span, lapses] of suspects) {
    if (mayBlame && lapses >= MAX_LAPSES) {
      const detail = `Its worker died or froze ${lapses} times with this message, which may be the cause.`;
      fail(ledger, span, 'sending', { cause: 'unknown', detail });
    } else
      postpone(ledger, span, { stage: 'asleep', wakeAt: ledger.now + waitAfter(lapses), rank: span.rank });
  }
}

function waitAfter(lapses: number): number {
  const longest = Math.min(HOUR, FIRST_WAIT * 3 ** (lapses - FREE_LAPSES - 1));
  return longest * (0.5 + Math.random() / 2);
}
