import { must } from '../../basics/errors.js';
import { NEVER, SECOND } from '../../basics/time.js';
import { failuresIn, type GuardTally, tallyAnswer, trips } from '../../rules/guard.js';
import { URGENT } from '../../rules/lanes.js';
import type { Policy } from '../../rules/policy.js';
import { among, raw, type Sql, sql } from '../../store/sql.js';
import { GUARD, guardedBy, type HoldRow, holdsCovering, placeHold } from '../ledger/hold-rows.js';
import type { Ledger } from '../ledger/ledger.js';
import type { QueueKey } from '../ledger/queue-rows.js';
import type { Span } from '../ledger/span.js';
import { DIRECT, scopeOfGroup, tag, tagValue } from '../tags.js';
import type { OutageWatch } from './outages.js';

// The guard on direct sends. Its hold starts out on the tag `/direct/`, so later messages join it. Once a
// probe succeeds, the backlog and the hold move together to a tag of their own, and new messages flow.

const PROBE_INTERVAL = 4 * SECOND;

/** Follows the final answers to direct sends through one report. */
export class GuardWatch {
  readonly #ledger: Ledger;
  readonly #policy: Policy;
  readonly #outages: OutageWatch;
  readonly #tripped = new Map<string, { span: Span; tally: GuardTally; failure: string }>();
  readonly #probes: { holdId: number; span: Span; success: boolean }[] = [];

  constructor(ledger: Ledger, policy: Policy, outages: OutageWatch) {
    this.#ledger = ledger;
    this.#policy = policy;
    this.#outages = outages;
  }

  /** `failure` describes a permanent failure, and is missing for a success. */
  answered(span: Span, failure: string | undefined, overtaken = 0): void {
    const { guard, isolated } = this.#policy;
    if (!span.source.startsWith(DIRECT)) {
      const holdId = tagValue(span.source, 'probe');
      if (holdId) this.#probes.push({ holdId: Number(holdId), span, success: !failure });
      return;
    }
    if (!guard || span.lane === URGENT) return;
    const health = failure ? this.#outages.health(span) : this.#outages.knownHealth(span);
    if (!health || (!failure && !health.tallies)) return;

    const tally = tallyAnswer(health.tallies?.[span.lane], failure !== undefined, guard, this.#ledger.now);
    const tripped = tally && failure !== undefined && trips(tally, guard, overtaken);
    const key = `${span.lane}${isolated ? span.grp : ''}`;
    if (tripped && !this.#tripped.has(key)) this.#tripped.set(key, { span, tally, failure });
    health.tallies ??= {};
    if (tally && !tripped) health.tallies[span.lane] = tally;
    else delete health.tallies[span.lane];
  }

  async conclude(): Promise<void> {
    for (const { span, tally, failure } of this.#tripped.values()) await this.#hold(span, tally, failure);
    for (const { holdId, span, success } of this.#probes) {
      const { db } = this.#ledger;
      const hold = await db.one<HoldRow>(
        sql`SELECT * FROM gatun.holds WHERE id = ${holdId} AND released_at IS NULL`,
      );
      if (!hold) continue;
      if (success) {
        // Calls that were under way when the guard tripped must not count against the new messages.
        if (hold.tag === DIRECT) delete this.#outages.knownHealth(span)?.tallies?.[span.lane];
        await reopen(this.#ledger, hold, span);
      } else {
        db.write(sql`
          UPDATE gatun.holds SET probed_rank = ${span.rank}, probed_id = ${span.lastId} WHERE id = ${holdId}`);
      }
    }
  }

  async #hold({ lane, grp }: Span, tally: GuardTally, failure: string): Promise<void> {
    const ledger = this.#ledger;
    const { tx, db, provider, state, now } = ledger;
    const newest = await db.one<{ id: number }>(sql`SELECT MAX(id) AS id FROM gatun.messages`);
    const placed = await placeHold(tx, {
      provider,
      grp: this.#policy.isolated ? scopeOfGroup(grp) : '',
      lane,
      tag: DIRECT,
      kind: 'guard',
      reason: `${failuresIn(tally)} of the last ${tally.recent.length} calls failed for good. The last was ${failure}`,
      author: GUARD,
      since: tally.since,
      probedRank: now,
      probedId: must(newest).id,
    });
    if (!placed) return;
    state.guardProbedAt = now;
    if (!this.#policy.isolated) ledger.recall();
  }
}

/** Only a message that came after the guard's hold can show that things have changed. */
export function noteArrivals({ state, now }: Ledger): void {
  if (state.guardProbedAt === undefined) return;
  state.due.probe = Math.min(state.due.probe, Math.max(now, state.guardProbedAt + PROBE_INTERVAL));
}

export async function probeGuards(ledger: Ledger): Promise<void> {
  const { db, provider, state, now } = ledger;
  const holds = await db.all<HoldRow>(sql`
    SELECT * FROM gatun.holds
    WHERE released_at IS NULL AND provider = ${provider} AND kind = 'guard' AND tag = ${DIRECT}`);
  for (const hold of holds) await probeNewest(ledger, hold);
  state.guardProbedAt = holds.length > 0 ? now : undefined;
  state.due.probe = NEVER;
}

function heldBy(hold: HoldRow): Sql {
  return sql`${guardedBy(hold)} AND source LIKE ${`${hold.tag}%`}`;
}

/** Newer is by due time. Ids would not do: on PostgreSQL each process draws them from a block of its own. */
function untried({ probedRank, probedId }: HoldRow): Sql {
  return sql`(rank > ${probedRank} OR (rank = ${probedRank} AND last_id > ${probedId}))`;
}

/** Lets the newest message out from under the hold, passing over those that another hold would stop. */
async function probeNewest(ledger: Ledger, hold: HoldRow): Promise<void> {
  const { provider, lane } = hold;
  const holds = holdsCovering({ provider, lane, grp: raw('q.grp'), path: raw('q.source') });
  const backOfEachQueue = sql`
    SELECT (
      SELECT last_id FROM gatun.spans
      WHERE provider = q.provider AND grp = q.grp AND lane = q.lane AND source = q.source AND stage = 'ready'
      ORDER BY rank DESC, last_id DESC LIMIT 1)
    FROM gatun.queues q WHERE ${heldBy(hold)} AND NOT EXISTS (SELECT 1 ${holds} AND h.id <> ${hold.id})`;
  await ledger.flush();
  const newest = await ledger.db.one<Span>(sql`
    SELECT * FROM gatun.spans WHERE last_id ${among(backOfEachQueue)} AND ${untried(hold)}
    ORDER BY rank DESC, last_id DESC LIMIT 1`);
  if (!newest) return;
  const probe = ledger.cut(newest, newest.count - 1, 1);
  ledger.put({ ...probe, source: probe.source.replace(hold.tag, tag('probe', hold.id)) });
}

/**
 * New messages flow again, and so does the batch that the good probe came in. Batches that joined since the
 * last failed probe are tried in turn, newest first.
 */
async function reopen(ledger: Ledger, hold: HoldRow, probe: Span): Promise<void> {
  const { db } = ledger;
  const moved = { ...hold, tag: tag('guard', hold.id) };
  await ledger.flush();
  if (hold.tag === DIRECT) {
    await retag(ledger, hold, moved.tag, sql`1 = 1`);
    db.write(sql`UPDATE gatun.holds SET tag = ${moved.tag} WHERE id = ${hold.id}`);
  }
  await retag(ledger, moved, DIRECT, sql`rank = ${probe.rank} AND ${untried(hold)}`);
  await probeNewest(ledger, moved);
}

/** Moves those of a hold's ready messages that match `which` from its tag to another. */
async function retag(ledger: Ledger, hold: HoldRow, to: string, which: Sql): Promise<void> {
  const { db } = ledger;
  const inQueues = sql`
    SELECT s.last_id FROM (SELECT * FROM gatun.queues WHERE ${heldBy(hold)}) AS q CROSS JOIN gatun.spans s
    WHERE s.provider = q.provider AND s.grp = q.grp AND s.lane = q.lane AND s.source = q.source
      AND stage = 'ready' AND ${which}`;
  const queues = await db.all<QueueKey>(sql`
    UPDATE gatun.spans SET source = replace(source, ${hold.tag}, ${to}) WHERE last_id ${among(inQueues)}
    RETURNING grp, lane, source`);
  for (const queue of queues) {
    ledger.wakeQueue(queue);
    ledger.wakeQueue({ ...queue, source: queue.source.replace(to, hold.tag) });
  }
  await ledger.flush();
}
