import { NEVER } from '../../basics/time.js';
import type { LaneIndex } from '../../rules/lanes.js';
import { among, insert, raw, type Sql, snakeCase, sql, update } from '../../store/sql.js';
import type { Db } from '../../store/store.js';
import { isInternal, parseSource, publicationOf, sourceKey } from '../source.js';
import { type Digest, deadlineOf, type Span, type Stage } from '../span.js';

// The spans that are admitted and not leased. Those that a turn leases as soon as it admits them never get a row.

const WAITING_TYPES = {
  lastId: 'int',
  count: 'int',
  lane: 'int',
  grp: 'text',
  source: 'text',
  owner: 'text',
  stage: 'text',
  rank: 'real',
  delay: 'real',
  wakeAt: 'real',
  expiresAt: 'real',
  fallbackAt: 'real',
  cost: 'int',
  bytes: 'int',
  salt: 'int',
  attempts: 'text',
  counted: 'int',
  cancelled: 'int',
  units: 'text',
  digest: 'text',
  // For indexes and filters alone.
  deadline: 'real',
  schedule: 'text',
  publicationId: 'text',
  digestKey: 'text',
} as const;

type WaitingRow = [
  lastId: number,
  count: number,
  provider: string,
  lane: LaneIndex,
  grp: string,
  source: string,
  owner: string | null,
  stage: Stage,
  rank: number,
  delay: number | null,
  wakeAt: number | null,
  expiresAt: number | null,
  fallbackAt: number | null,
  cost: number,
  bytes: number,
  salt: number,
  attempts: string | null,
  counted: number | null,
  cancelled: number | null,
  units: string | null,
  digest: string | null,
];

/** What a query must select for `readSpans`. */
export const SPAN =
  raw(`last_id, count, provider, lane, grp, source, owner, stage, rank, delay, wake_at, expires_at,
  fallback_at, cost, bytes, salt, attempts, counted, cancelled, units, digest`);

export async function readSpans(db: Db, query: Sql): Promise<Span[]> {
  return (await db.tuples<WaitingRow>(query)).map(
    (row): Span => ({
      lastId: row[0],
      count: row[1],
      provider: row[2],
      lane: row[3],
      grp: row[4],
      source: parseSource(row[5]),
      owner: row[6] === null ? undefined : JSON.parse(row[6]),
      stage: row[7],
      rank: row[8],
      delay: row[9] ?? undefined,
      wakeAt: row[10] ?? undefined,
      expiresAt: row[11] ?? undefined,
      fallbackAt: row[12] ?? undefined,
      cost: row[13],
      units: row[19] === null ? undefined : JSON.parse(row[19]),
      bytes: row[14],
      salt: row[15],
      attempts: row[16] === null ? undefined : JSON.parse(row[16]),
      digest: row[20] === null ? undefined : JSON.parse(row[20]),
      replaceKey: undefined,
      closesAt: undefined,
      counted: row[17] === 1 || undefined,
      watched: undefined,
      suspected: undefined,
      rider: undefined,
      cancelled: row[18] === 1 || undefined,
    }),
  );
}

const REPLACE = raw(
  Object.keys(WAITING_TYPES)
    .slice(1)
    .map(snakeCase)
    .map((column) => `${column} = excluded.${column}`)
    .join(', '),
);

export function upsertSpans(db: Db, provider: string, spans: readonly Span[]): void {
  const rows = spans.map((span) => {
    const { source, owner, attempts, stage } = span;
    const deadline = stage === 'pulled' ? NEVER : deadlineOf(span);
    return {
      lastId: span.lastId,
      count: span.count,
      lane: span.lane,
      grp: span.grp,
      source: sourceKey(source),
      owner: owner && JSON.stringify(owner),
      stage,
      rank: span.rank,
      delay: span.delay,
      wakeAt: span.wakeAt,
      expiresAt: span.expiresAt,
      fallbackAt: span.fallbackAt,
      cost: span.cost,
      bytes: span.bytes,
      salt: span.salt,
      attempts: attempts && JSON.stringify(attempts),
      counted: span.counted ? 1 : null,
      cancelled: span.cancelled ? 1 : null,
      units: span.units && JSON.stringify(span.units),
      digest: span.digest && JSON.stringify(span.digest),
      digestKey: span.digest && digestKeyOf(span.digest, stage),
      deadline: deadline < NEVER ? deadline : null,
      // A later firing expires what is held of a schedule's, but for runs and the calls that they await.
      schedule: owner?.kind === 'run' || isInternal(provider) ? null : source.schedule,
      publicationId: publicationOf(owner)?.id,
    };
  });
  db.write(
    sql`${insert('waiting', rows, WAITING_TYPES, { provider })} ON CONFLICT (last_id) DO UPDATE SET ${REPLACE}`,
  );
}

/** The `digest_key` of every lead that carries its members. */
export const FIXED = '#';

/** A lead that takes more is found by its key, and the others by their digest. */
export function digestKeyOf({ key, id, size, members }: Digest, stage: Stage): string | undefined {
  if (stage === 'merged') return `#${id}`;
  if (members) return FIXED;
  return size === undefined ? undefined : key;
}

export function changeDigests(db: Db, leads: readonly Span[]): void {
  const rows = leads.map(({ lastId, bytes, digest }) => ({ lastId, bytes, digest: JSON.stringify(digest) }));
  if (rows.length > 0) db.write(update('waiting', rows, { lastId: 'int' }, { bytes: 'int', digest: 'text' }));
}

export function deleteSpans(db: Db, keys: readonly number[]): void {
  db.write(sql`DELETE FROM gatun.waiting WHERE last_id ${among(keys)}`);
}

/** The ready spans of one queue, to follow `SELECT …`. The parts are values, or SQL for them. */
export function inQueue({
  provider,
  grp,
  lane,
  source,
}: Record<'provider' | 'grp' | 'lane' | 'source', unknown>): Sql {
  return sql`
    FROM gatun.waiting w WHERE w.provider = ${provider} AND w.grp = ${grp} AND w.lane = ${lane}
      AND w.stage = 'ready' AND w.source = ${source}`;
}

/** As `inQueue`, for the row `q` of the table `queues`. */
export const IN_QUEUE_Q = inQueue({
  provider: raw('q.provider'),
  grp: raw('q.grp'),
  lane: raw('q.lane'),
  source: raw('q.source'),
});
