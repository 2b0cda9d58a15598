import { DAY } from '../basics/time.js';
import type { Core } from '../dispatch/core.js';
import { anyOf } from '../dispatch/ledger/glance.js';
import { Ledger } from '../dispatch/ledger/ledger.js';
import { operation, type Tx } from '../dispatch/operation.js';
import { among, FOR_UPDATE, forEach, sql } from '../store/sql.js';
import { discardCohorts, dropCohorts } from '../topics/cohorts.js';
import { cancelBatch, spansOf } from './purge.js';

// A sender takes no lock, so a message can still arrive after its queue was deleted: from a process that has not
// heard yet, or from a transaction that commits late. A deleted queue therefore leaves a tombstone, and every
// process cancels what it finds under one.

const PREFIX = 'deleted queue ';
const IS_TOMBSTONE = sql`name > ${PREFIX} AND name < ${`${PREFIX}~`}`;
/** Longer than any process goes without hearing, or any transaction stays open. */
const KEPT_FOR = DAY;

export function addTombstone({ db }: Tx, queue: string): void {
  db.write(sql`
    DELETE FROM gatun.meta
    WHERE CASE WHEN ${IS_TOMBSTONE} THEN CAST(value AS DOUBLE PRECISION) < ${db.time} - ${KEPT_FOR} END`);
  db.write(sql`
    INSERT INTO gatun.meta (name, value) VALUES (${PREFIX + queue}, CAST(${db.time} AS TEXT))
    ON CONFLICT (name) DO UPDATE SET value = excluded.value`);
}

export function removeTombstones({ db }: Tx, queues: readonly string[]): void {
  const names = queues.map((queue) => PREFIX + queue);
  db.write(sql`DELETE FROM gatun.meta WHERE name ${among(names, 'text')}`);
}

export async function readTombstones({ db }: Tx): Promise<string[]> {
  const names = await db.tuples<[string]>(sql`SELECT name FROM gatun.meta WHERE ${IS_TOMBSTONE}`);
  return names.map(([name]) => name.slice(PREFIX.length));
}

/** Cancels what these deleted queues hold, and ends their subscriptions. */
export async function clearDeleted(core: Core, queues: readonly string[]): Promise<void> {
  for (const queue of queues) {
    for (let more = true; more; ) {
      const cleared = await core.run(clearBatch, queue);
      await discardCohorts(core, cleared.cohorts);
      more = cleared.more;
    }
  }
}

export const clearBatch = operation('queues.clearDeleted', 'write', async (tx, queue: string) => {
  // The lock keeps the queue from being made again, and sent to, before this ends.
  const isDeleted = await tx.db.one(
    sql`SELECT 1 FROM gatun.meta WHERE name = ${PREFIX + queue} ${FOR_UPDATE}`,
  );
  if (!isDeleted) return { cohorts: [], more: false };
  const ledger = await Ledger.open(tx, queue);
  const cohorts = await dropCohorts(tx, sql`provider = ${queue}`);
  return { cohorts, more: (await cancelBatch(ledger)).more };
});

/** Which of these queues hold anything. */
export const findNotEmpty = operation('queues.findNotEmpty', 'read', async ({ db }, queues: string[]) => {
  const found = await db.tuples<[string]>(
    forEach(
      queues.map((queue) => ({ queue })),
      { queue: 'text' },
      ({ queue }) => {
        const feeds = sql`SELECT 1 FROM gatun.feeds WHERE provider = ${queue} AND stage <> 'done'`;
        return sql`SELECT ${queue} WHERE ${anyOf([feeds, ...spansOf(queue)].map((part) => sql`EXISTS (${part})`))} = 1`;
      },
    ),
  );
  return found.flat();
});
