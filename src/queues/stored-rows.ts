import { isDeepStrictEqual } from 'node:util';
import { isoTime } from '../basics/time.js';
import { operation } from '../core/index.js';
import { sql } from '../store/sql.js';
import { awaited, TOMBSTONE_LIFETIME, tombstones } from './deletion.js';
import { NEXT_REVISION } from './revision.js';
import { noteTtlChange } from './ttl-changes.js';
import type { StoredQueue } from './types.js';

interface QueueRow {
  name: string;
  options: string;
  metadata: string;
  createdAt: number;
}

function present({ name, options, metadata, createdAt }: QueueRow): StoredQueue {
  return {
    name,
    options: JSON.parse(options),
    metadata: JSON.parse(metadata),
    createdAt: isoTime(createdAt),
  };
}

export const readStoredQueues = operation('queues.read', 'poll', async (tx, known: string | undefined) => {
  const { db } = tx;
  const revision = (await db.one<{ value: string }>(sql`SELECT value FROM gatun.meta WHERE name = 'queues'`))
    ?.value;
  if (revision === known) return undefined;
  const rows = await db.all<QueueRow>(sql`SELECT * FROM gatun.stored_queues ORDER BY name`);
  const queues = rows.map(present);
  const [retimed, redriven] = await Promise.all([
    db.tuples<[string]>(sql`SELECT DISTINCT queue FROM gatun.former_ttls`),
    db.tuples<[string]>(sql`SELECT queue FROM gatun.redrives WHERE state = 'running'`),
  ]);
  const unfinished = { retimed: retimed.flat(), redriven: redriven.flat() };
  const deleted = [...new Set([...(await tombstones.keys(db)), ...(await awaited.keys(db))])];
  return { revision, queues, unfinished, deleted };
});

/** Does nothing, and returns undefined, unless the queue is still as it was `before`. */
export const storeQueue = operation(
  'queues.store',
  'write',
  async (tx, { name, options, metadata, before }: Omit<QueueRow, 'createdAt'> & { before?: StoredQueue }) => {
    const { db } = tx;
    // This write also makes changes take turns.
    db.write(NEXT_REVISION);
    const row = await db.one<QueueRow>(sql`SELECT * FROM gatun.stored_queues WHERE name = ${name}`);
    if (!isDeepStrictEqual(row && present(row), before)) return undefined;
    tombstones.remove(tx.db, [name]);
    awaited.remove(tx.db, [name]);
    db.write(sql`
    INSERT INTO gatun.stored_queues (name, options, metadata, created_at)
    VALUES (${name}, ${options}, ${metadata}, ${db.time})
    ON CONFLICT (name) DO UPDATE SET options = excluded.options, metadata = excluded.metadata`);
    return { hasNewTtl: row !== undefined && noteTtlChange(db, name, row.options, options) };
  },
);

export const dropQueue = operation('queues.drop', 'write', async (tx, name: string) => {
  tx.db.write(NEXT_REVISION);
  tx.db.write(sql`DELETE FROM gatun.stored_queues WHERE name = ${name}`);
  tx.db.write(sql`DELETE FROM gatun.former_ttls WHERE queue = ${name}`);
  tx.db.write(sql`DELETE FROM gatun.redrives WHERE queue = ${name}`);
  tombstones.add(tx.db, name, TOMBSTONE_LIFETIME);
  awaited.add(tx.db, name, TOMBSTONE_LIFETIME);
});

export const awaitQueue = operation('queues.await', 'write', async ({ db }, name: string) => {
  db.write(NEXT_REVISION);
  if (!(await db.one(sql`SELECT 1 FROM gatun.stored_queues WHERE name = ${name}`)))
    awaited.add(db, name, TOMBSTONE_LIFETIME);
});

/** A config has given these deleted queues' names to providers of its own. */
export const reuseNames = operation('queues.reuseNames', 'write', async (tx, names: string[]) => {
  tx.db.write(NEXT_REVISION);
  tombstones.remove(tx.db, names);
  awaited.remove(tx.db, names);
});
