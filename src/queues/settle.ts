import { must } from '../basics/errors.js';
import { parseId } from '../basics/ids.js';
import { parseExtra, readContents } from '../dispatch/ledger/contents.js';
import type { Ledger } from '../dispatch/ledger/ledger.js';
import type { CallRecord } from '../dispatch/ledger/outcome.js';
import { countCall } from '../dispatch/ledger/provider-state.js';
import type { Span } from '../dispatch/ledger/span.js';
import { operation } from '../dispatch/operation.js';
import { giveBack } from '../dispatch/turn/leases.js';
import { URGENT } from '../rules/lanes.js';
import { retryDelay, retryWindow } from '../rules/retry.js';
import { among, sql } from '../store/sql.js';
import {
  giveUp,
  letGo,
  nextDue,
  openQueue,
  pullOf,
  type QueueTerms,
  recordFailure,
  returnLapsed,
} from './pulled.js';

interface Failure {
  kind: 'fail';
  verdict: 'retry' | 'rejected';
  detail: string;
  retryAfter?: number;
}

export type Action =
  | { kind: 'ack' }
  | { kind: 'extend'; visibility: number }
  | Failure
  /** The consumer left before it got the message, so the receive does not count. */
  | { kind: 'undo' };

export interface Settlement {
  receipts: readonly string[];
  action: Action;
}

interface SettleRequest extends QueueTerms {
  settlements: Settlement[];
}

export function parseReceipt(receipt: string): { id: number; token: string } | undefined {
  const [, messageId, token] = /^(\w+)\.([0-9a-z]+)$/.exec(receipt) ?? [];
  const parsed = parseId('msg', messageId);
  return parsed && { id: parsed.id, token: must(token) };
}

/** Does what consumers ask of their messages. Says of each receipt whether it still stood for its message. */
export const settle = operation(
  'queues.settle',
  'write',
  async (tx, request: SettleRequest): Promise<boolean[][]> => {
    const ledger = await openQueue(tx, request);
    const { provider, settlements } = request;
    const ids = settlements.flatMap(({ receipts }) =>
      receipts.flatMap((receipt) => parseReceipt(receipt)?.id ?? []),
    );
    const found = await tx.db.all<Span>(sql`SELECT * FROM gatun.spans WHERE last_id ${among(ids)}`);
    const spans = new Map(
      found.filter((span) => span.provider === provider).map((span) => [span.lastId, span]),
    );
    await ledger.groups.load(found.filter((span) => pullOf(span).counted).map(({ grp }) => grp));

    const wasDueAt = nextDue(ledger.state);
    const results: boolean[][] = [];
    for (const { receipts, action } of settlements) {
      const stood: boolean[] = [];
      for (const receipt of receipts.map(parseReceipt)) {
        const span = receipt && spans.get(receipt.id);
        const stands =
          span !== undefined && pullOf(span).token === receipt?.token && allows(ledger, span, action);
        stood.push(stands);
        if (!stands) continue;
        const kept = await apply(ledger, request, span, action);
        if (kept) spans.set(span.lastId, kept);
        else spans.delete(span.lastId);
      }
      results.push(stood);
    }
    await returnLapsed(ledger, request);
    if (ledger.wokenLanes.size > 0 || nextDue(ledger.state) < wasDueAt) ledger.ring();
    await ledger.save();
    return results;
  },
);

/** Work that ends late is still done, so an ack counts until somebody else has received the message. */
function allows({ now }: Ledger, { stage, wakeAt }: Span, { kind }: Action): boolean {
  return kind === 'extend' ? stage === 'pulled' && must(wakeAt) > now : kind === 'ack' || stage === 'pulled';
}

/** Returns the span, if the consumer keeps it. */
async function apply(
  ledger: Ledger,
  terms: QueueTerms,
  span: Span,
  action: Action,
): Promise<Span | undefined> {
  const { state, now } = ledger;
  if (action.kind === 'extend') {
    const hidden = { ...span, wakeAt: now + action.visibility };
    ledger.put(hidden);
    return hidden;
  }

  const pull = pullOf(span);
  if (span.stage === 'pulled') await letGo(ledger, [span]);
  else ledger.cut(span);
  if (action.kind === 'undo') {
    giveBack(ledger, span, { troubles: JSON.stringify({ ...pull, receives: pull.receives - 1 }) });
  } else if (action.kind === 'fail') await backOff(ledger, terms, span, action);
  else {
    const duration = Math.round(now - pull.pulledAt);
    const calls = [JSON.stringify([duration, duration] satisfies CallRecord)];
    ledger.finish(span, span.stage === 'pulled' ? 'sending' : 'waiting', { state: 'sent', calls });
    state.verdicts.sent++;
    countCall(state, span.lane, now);
  }
  return undefined;
}

async function backOff(
  ledger: Ledger,
  terms: QueueTerms,
  span: Span,
  { verdict, detail, retryAfter = 0 }: Failure,
): Promise<void> {
  const { now, groups } = ledger;
  const { receives, firstPulledAt } = pullOf(span);
  const [{ extras }] = await Promise.all([readContents(ledger.tx, [span]), groups.load([span.grp])]);
  const retry = { ...terms.policy.retry, ...parseExtra(extras[0]).retry };
  const delay = retryDelay(retry, receives, span.lane === URGENT, Math.random);
  recordFailure(ledger, span, verdict, detail, now);
  const spent = receives >= terms.maxReceives || now - firstPulledAt >= retryWindow(retry);
  if (verdict === 'rejected' || delay === undefined || spent)
    return giveUp(ledger, terms, [span], verdict, detail);

  giveBack(ledger, span, {
    // In an ordered group the message waits at the front.
    stage: groups.get(span.grp).rules.ordered ? 'ready' : 'asleep',
    wakeAt: now + Math.max(delay, retryAfter),
    troubles: JSON.stringify({ ...pullOf(span), failures: receives }),
  });
}
