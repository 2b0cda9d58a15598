import { isoTime } from '../basics/time.js';
import { operation } from '../core/index.js';
import { sql } from '../store/sql.js';
import { awaited, TOMBSTONE_LIFETIME, tombstones } from './deletion.js';
import type { StoredQueue } from './types.js';

interface QueueRow {
  name: string;
  options: string;
  metadata: string;
  createdAt: number;
}

/** One number counts all changes, so that a process can see with one small read that it has missed none. */
const NEXT_REVISION = sql`
  INSERT INTO gatun.meta AS old (name, value) VALUES ('queues', '1')
  ON CONFLICT (name) DO UPDATE SET value = CAST(CAST(old.value AS INTEGER) + 1 AS TEXT)`;

export const readStoredQueues = operation('queues.read', 'poll', async (tx, known: string | undefined) => {
  const { db } = tx;
  const revision = (await db.one<{ value: string }>(sql`SELECT value FROM gatun.meta WHERE name = 'queues'`))
    ?.value;
  if (revision === known) return undefined;
  const rows = await db.all<QueueRow>(sql`SELECT * FROM gatun.stored_queues ORDER BY name`);
  const queues = rows.map(
    ({ name, options, metadata, createdAt }): StoredQueue => ({
      name,
      options: JSON.parse(options),
      metadata: JSON.parse(metadata),
      createdAt: isoTime(createdAt),
    }),
  );
  return {
    revision,
    queues,
    deleted: [...new Set([...(await tombstones.keys(db)), ...(await awaited.keys(db))])],
  };
});

export const storeQueue = operation(
  'queues.store',
  'write',
  async (tx, { name, options, metadata }: Omit<QueueRow, 'createdAt'>) => {
    const { db } = tx;
    db.write(NEXT_REVISION);
    tombstones.remove(tx.db, [name]);
    awaited.remove(tx.db, [name]);
    db.write(sql`
    INSERT INTO gatun.stored_queues (name, options, metadata, created_at)
    VALUES (${name}, ${options}, ${metadata}, ${db.time})
    ON CONFLICT (name) DO UPDATE SET options = excluded.options, metadata = excluded.metadata`);
  },
);

export const dropQueue = operation('queues.drop', 'write', async (tx, name: string) => {
  tx.db.write(NEXT_REVISION);
  tx.db.write(sql`DELETE FROM gatun.stored_queues WHERE name = ${name}`);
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
