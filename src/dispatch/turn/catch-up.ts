import { NEVER } from '../../basics/time.js';
import type { Policy } from '../../rules/policy.js';
import { budgetAllowsAt, refill } from '../../rules/retry-budget.js';
import { among, raw, type Sql, sql } from '../../store/sql.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Span } from '../ledger/span.js';
import { outageFor, withdrawOverdue } from './fallback.js';
import { noteArrivals, probeGuards } from './guard.js';

/** Spans handled by each step of one turn, which keeps the lock short under any backlog. */
export const BATCH = 1000;

/** Brings a provider's queues up to the present. */
export async function catchUp(ledger: Ledger, policy: Policy): Promise<void> {
  const { state, now } = ledger;
  if (state.due.asleep <= now) await wake(ledger, 'asleep', BATCH);
  if (state.due.retry <= now) {
    refill(state.budget, 0, now);
    if (state.budget.tokens >= 1)
      state.budget.tokens -= await wake(ledger, 'retry', Math.floor(state.budget.tokens));
  }
  if (state.due.expiry <= now) {
    await sweep(ledger, 'expiry', async (spans) => {
      for (const span of spans) ledger.finish(ledger.cut(span), 'waiting', { state: 'expired' });
    });
  }
  if (state.due.leave <= now) await sweep(ledger, 'leave', (spans) => withdrawOverdue(ledger, spans, policy));
  if (state.due.probe <= now) await probeGuards(ledger);
}

export function nextCatchUp({ state: { due, budget } }: Pick<Ledger, 'state'>): number {
  return Math.min(due.asleep, Math.max(due.retry, budgetAllowsAt(budget)), due.expiry, due.leave, due.probe);
}

/** Takes in what the ledger saw in the inbox. It must come first, before anything else can change those rows. */
export async function admit(ledger: Ledger, { isolated }: Pick<Policy, 'isolated'>): Promise<void> {
  const { arrivals } = ledger.atOpening;
  if (arrivals.length === 0) return;
  if (isolated)
    await ledger.groups.load(arrivals.flatMap(({ leaveAt, grp }) => (leaveAt === null ? [] : grp)));
  for (const span of arrivals.sort((a, b) => a.lastId - b.lastId)) {
    ledger.admit(span);
    // Its provider or group may be down already, in which case its fallback takes over at once.
    if (span.leaveAt !== null && outageFor(ledger, span, isolated))
      ledger.put({ ...span, leaveAt: ledger.now });
  }
  noteArrivals(ledger);
  ledger.hasMoreToDo ||= arrivals.length === BATCH;
}

async function wake(ledger: Ledger, stage: 'asleep' | 'retry', limit: number): Promise<number> {
  const { db, provider, now, state } = ledger;
  const sleeping = sql`FROM gatun.spans WHERE provider = ${provider} AND stage = ${stage} AND wake_at IS NOT NULL`;
  await ledger.flush();
  const [woken, next] = await Promise.all([
    db.all<Span>(sql`
      UPDATE gatun.spans SET stage = 'ready', wake_at = NULL
      WHERE last_id ${among(sql`SELECT last_id ${sleeping} AND wake_at <= ${now} ORDER BY wake_at, last_id LIMIT ${limit}`)}
      RETURNING *`),
    earliest(ledger, raw('wake_at'), sleeping),
  ]);
  state.due[stage] = next;
  for (const span of woken) ledger.track(span);
  if (woken.length > 0 && stage === 'asleep') noteArrivals(ledger);
  return woken.length;
}

async function sweep(
  ledger: Ledger,
  kind: 'expiry' | 'leave',
  handle: (spans: Span[]) => Promise<void>,
): Promise<void> {
  const { db, provider, now, state } = ledger;
  const time = raw(kind === 'expiry' ? 'expires_at' : 'leave_at');
  const watched = sql`
    FROM gatun.spans WHERE provider = ${provider} AND ${time} IS NOT NULL AND stage <> 'new' AND stage <> 'pulled'`;
  await ledger.flush();
  await handle(
    await db.all<Span>(sql`SELECT * ${watched} AND ${time} <= ${now} ORDER BY ${time} LIMIT ${BATCH}`),
  );
  await ledger.flush();
  state.due[kind] = await earliest(ledger, time, watched);
}

export async function earliest({ db }: Ledger, time: Sql, from: Sql): Promise<number> {
  const [first] = await db.tuples<[number]>(sql`SELECT ${time} ${from} ORDER BY ${time} LIMIT 1`);
  return first?.[0] ?? NEVER;
}
