import { must } from '../basics/errors.js';
import { newSalt } from '../basics/ids.js';
import { isoTime, NEVER } from '../basics/time.js';
import type { Ledger } from '../dispatch/ledger/ledger.js';
import { parseState } from '../dispatch/ledger/provider-state.js';
import { slice } from '../dispatch/ledger/span.js';
import { operation, readTime } from '../dispatch/operation.js';
import { admit, BATCH, catchUp } from '../dispatch/turn/catch-up.js';
import { fail } from '../dispatch/turn/fail.js';
import { grantSlots } from '../dispatch/turn/grant.js';
import { freeGroupSlots } from '../dispatch/turn/leases.js';
import type { Grant, LeasedSpan } from '../dispatch/turn/protocol.js';
import { noteGroupLimits } from '../dispatch/turn/seats.js';
import { perLane } from '../rules/lanes.js';
import { among, sql } from '../store/sql.js';
import { nextDue, openQueue, type Pull, pullOf, type QueueTerms, returnLapsed } from './pulled.js';
import { readPulled } from './read-pulled.js';
import type { Received } from './types.js';

export interface PullRequest extends QueueTerms {
  /** With zero, the queue is only brought up to the present. */
  max: number;
}

export interface PullReply {
  /** In the order in which the rules chose them, with their payloads as JSON. */
  messages: Received<string | undefined>[];
  /** Milliseconds until another pull could get more. */
  dueIn: number;
  bell: number;
}

const MAX_PULLED_BYTES = 16 * 2 ** 20;

/** A queue's turn. It is a worker's turn with no seat: what the rules grant is hidden rather than leased. */
export const pull = operation(
  'queues.pull',
  'write',
  async (tx, request: PullRequest): Promise<PullReply> => {
    const ledger = await openQueue(tx, request, BATCH);
    const { policy, max, visibility } = request;
    const { state, now } = ledger;
    const wasDueAt = nextDue(state);
    await admit(ledger, policy);
    noteGroupLimits(ledger);
    await returnLapsed(ledger, request);
    await catchUp(ledger, policy);

    const ask = {
      policy,
      room: perLane(() => max),
      maxCalls: max,
      byteRoom: MAX_PULLED_BYTES,
      lead: 0,
      ahead: 0,
    };
    const { grant, nextAt } = await grantSlots(ledger, ask, [false, false, false]);
    const messages = grant ? await handOut(ledger, grant, visibility) : [];
    await ledger.flush();

    // Consumers that wait in other processes must hear of what is left, and of an earlier time to look again.
    const left = [...ledger.wokenLanes].some((lane) => state.counts[lane].waiting > 0);
    if (left || nextDue(state) < wasDueAt) ledger.ring();
    await ledger.save();
    const skipped = grant !== undefined && messages.length < grant.order.length;
    const dueAt = skipped || ledger.hasMoreToDo ? now : Math.min(nextAt, nextDue(state));
    return { messages, dueIn: dueAt < NEVER ? dueAt - now : NEVER, bell: ledger.bell };
  },
);

async function handOut(ledger: Ledger, { spans, contents, order }: Grant, visibility: number) {
  const { now } = ledger;
  const singles: LeasedSpan[] = [];
  const nextPosition = spans.map((span) => {
    const first = singles.length;
    for (let offset = 0; offset < span.count; offset++) singles.push(slice(span, offset, 1));
    return first;
  });
  const pulled = await readPulled(ledger.tx, singles, contents);

  const token = newSalt().toString(36);
  const messages: PullReply['messages'] = [];
  for (const index of order) {
    const position = (nextPosition[index] as number)++;
    const [span, message, skip] = [must(singles[position]), must(pulled[position]), contents.skips[position]];
    if (skip?.cause)
      fail(ledger, span, 'sending', { cause: skip.cause, detail: skip.detail, to: message.to });
    else if (skip) ledger.finish(span, 'sending', skip);
    if (skip) continue;

    const { receives = 0, firstPulledAt = now, ...troubles }: Partial<Pull> = pullOf(span);
    const pull: Pull = {
      ...troubles,
      receives: receives + 1,
      token,
      pulledAt: now,
      firstPulledAt,
      counted: span.counted,
    };
    ledger.put({ ...span, stage: 'pulled', wakeAt: now + visibility, troubles: JSON.stringify(pull) });
    messages.push({
      ...message,
      receipt: `${message.id}.${token}`,
      receives: pull.receives,
      firstReceivedAt: isoTime(firstPulledAt),
    });
  }
  await freeGroupSlots(
    ledger,
    singles.filter((_, position) => contents.skips[position]),
  );
  return messages;
}

/** Milliseconds until each of these queues has messages to wake, to take back or to expire, if it will. */
export const findDue = operation('queues.findDue', 'read', async (tx, names: string[]) => {
  const [now, rows] = await Promise.all([
    readTime(tx),
    tx.db.tuples<[string, string | null]>(
      sql`SELECT name, state FROM gatun.providers WHERE name ${among(names, 'text')}`,
    ),
  ]);
  // A queue that has never had a turn has no row, so polling would not see its inbox.
  const states = new Map(rows);
  return names.flatMap((name) => {
    const dueAt = states.has(name) ? nextDue(parseState(states.get(name))) : now;
    return dueAt < NEVER ? [{ name, dueIn: dueAt - now }] : [];
  });
});

/** How many of a queue's messages stand where, as of its last turn. */
export const countMessages = operation('queues.count', 'read', async ({ db }, provider: string) => {
  const [row, asleep] = await Promise.all([
    db.one<{ state: string | null }>(sql`SELECT state FROM gatun.providers WHERE name = ${provider}`),
    db.one<{ count: number | null }>(sql`
      SELECT SUM(count) AS count FROM gatun.spans
      WHERE provider = ${provider} AND stage = 'asleep' AND wake_at IS NOT NULL`),
  ]);
  const delayed = asleep?.count ?? 0;
  const { counts } = parseState(row?.state);
  const total = (state: 'waiting' | 'sending') => counts.reduce((sum, lane) => sum + lane[state], 0);
  return { ready: total('waiting') - delayed, delayed, pulled: total('sending') };
});
