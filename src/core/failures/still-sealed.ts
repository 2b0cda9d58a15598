import { HOUR, SECOND } from '../../basics/time.js';
import { postpone } from '../endings.js';
import type { Lock } from '../operation.js';
import { type Span, withAttempts } from '../span.js';
import type { Ledger } from '../tables/ledger.js';
import { alert } from './alerts.js';

const SHORTEST_WAIT = SECOND;
const LONGEST_WAIT = 20 * SECOND;

/**
 * Gives back a message that its worker or consumer could not open, for one that can. It counts as no attempt, and
 * waits among the retries, where it holds up nothing else. Its group must have been loaded.
 */
export function leaveSealed(ledger: Ledger, span: Span, why: string): void {
  const { now } = ledger;
  const wakeAt = now + Math.min(LONGEST_WAIT, Math.max(SHORTEST_WAIT, (now - span.rank) / 4));
  postpone(ledger, withAttempts(span, { sealedUntil: wakeAt }), {
    wakeAt,
    source: { ...span.source, retry: true },
  });
  alertSealed(ledger, why);
}

export function alertSealed(lock: Lock, why: string): void {
  alert(lock, { detail: `Messages wait for a worker that can open them. ${why}`, quietFor: HOUR });
}
