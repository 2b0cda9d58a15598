import { groupBy } from '../../basics/collections.js';
import { allOf, among, insert, raw, sql } from '../../store/sql.js';
import type { Db } from '../../store/store.js';
import { sourceKey } from '../source.js';
import type { Span } from '../span.js';
import { IN_QUEUE_Q } from './waiting.js';

// A queue is the ready spans of one provider, lane, group and source. Its row is its place in the lane's line, so a
// turn reads only queues that could go, however many messages are held or limited.

export type QueueKey = Pick<Span, 'grp' | 'lane' | 'source'>;

export interface Place {
  queue: QueueKey;
  /** When it could next be served. With none, it is parked until its hold is lifted or a call of its group ends. */
  readyAt: number | null;
  /** Breaks ties. */
  sequence: number;
  heldBy?: number;
}

/** In the place of a hold's id: it is parked until a call that is under suspicion ends. */
export const SUSPICION = 0;

/** A condition, spelt as in the index `queues_of_events`. Written whole, the name would be taken for a table's. */
export const OF_EVENTS = sql`topic = 'gatun' || '.events'`;

/** As a `readyAt`: ahead of every queue that waits its turn. */
export const FRONT_OF_LINE = 0;

export function queueKey({ grp, lane, source }: QueueKey): string {
  return `${lane}${sourceKey(source)}\n${grp}`;
}

const PLACE_TYPES = {
  grp: 'text',
  lane: 'int',
  source: 'text',
  cohort: 'int',
  topic: 'text',
  render: 'text',
  readyAt: 'real',
  sequence: 'int',
  heldBy: 'int',
} as const;

/** With `onlySooner`, a queue that has a row can only move forward, and stays parked if it is. */
export function savePlaces(
  db: Db,
  provider: string,
  places: readonly Place[],
  { onlySooner = false } = {},
): void {
  if (places.length === 0) return;
  const rows = places.map(({ queue: { grp, lane, source }, readyAt, sequence, heldBy }) => {
    const { cohort, topic, render } = source;
    return { grp, lane, source: sourceKey(source), cohort, topic, render, readyAt, sequence, heldBy };
  });
  db.write(sql`
    ${insert('queues', rows, PLACE_TYPES, { provider })}
    ON CONFLICT (grp, provider, lane, source) DO UPDATE
    SET ready_at = excluded.ready_at, sequence = excluded.sequence, held_by = excluded.held_by
    ${raw(onlySooner ? 'WHERE old.ready_at > excluded.ready_at' : '')}`);
}

/** With `onlyEmpty`, those that still have a message stay. */
export function deleteQueues(
  db: Db,
  provider: string,
  queues: readonly QueueKey[],
  { onlyEmpty = false } = {},
): void {
  for (const alike of groupBy(queues, ({ lane, source }) => lane + sourceKey(source)).values()) {
    const [{ lane, source }] = alike;
    db.write(sql`
      DELETE FROM gatun.queues AS q WHERE grp ${among(
        alike.map(({ grp }) => grp),
        'text',
      )}
        AND provider = ${provider} AND lane = ${lane} AND source = ${sourceKey(source)}
        AND ${allOf(onlyEmpty && sql`NOT EXISTS (SELECT 1 ${IN_QUEUE_Q})`)}`);
  }
}

/** Has a provider's queues looked at again, or those of some groups. A turn puts a blocked one back to rest. */
export function wakeQueues(db: Db, provider: string, now: number, groups?: readonly string[]): void {
  db.write(sql`
    UPDATE gatun.queues SET ready_at = ${now}, held_by = NULL
    WHERE ${allOf(groups && sql`grp ${among(groups, 'text')}`)} AND provider || '' = ${provider}
      AND COALESCE(held_by, ${SUSPICION}) = ${SUSPICION} AND (ready_at IS NULL OR ready_at > ${now})`);
}

/** Wakes the queues that these holds had parked. Their providers must be locked. */
export function wakeHeldQueues(db: Db, holds: readonly number[]): void {
  db.write(sql`
    UPDATE gatun.queues SET ready_at = ${db.time}, held_by = NULL WHERE held_by ${among(holds)} AND held_by IS NOT NULL`);
}

/** Wakes up to `count` of the queues that wait under suspicion, and says how many. */
export async function wakeSuspected(db: Db, provider: string, now: number, count: number): Promise<number> {
  const woken = await db.tuples(sql`
    UPDATE gatun.queues SET ready_at = ${now}, held_by = NULL WHERE (grp, provider, lane, source) IN (
      SELECT grp, provider, lane, source FROM gatun.queues
      WHERE held_by = ${SUSPICION} AND held_by IS NOT NULL AND provider = ${provider} ORDER BY lane, sequence LIMIT ${count})
    RETURNING 1`);
  return woken.length;
}
