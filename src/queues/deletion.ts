import { DAY } from '../basics/time.js';
import { deletedQueues, hasBacklog, lockProvider, operation } from '../core/index.js';
import type { Runtime } from '../runtime/runtime.js';
import { forEach, sql } from '../store/sql.js';
import { discardCohorts, dropCohorts } from '../topics/cohorts.js';
import { cancelAllIn } from './purge.js';

// A sender takes no lock, so a message can still arrive after its queue was deleted: from a process that has not
// heard yet, or from a transaction that commits late. A deleted queue therefore leaves a tombstone, and every
// process cancels what it finds under one.

export const tombstones = deletedQueues;
/** Longer than any process goes without hearing, or any transaction stays open. */
export const TOMBSTONE_LIFETIME = DAY;

/** Cancels what these deleted queues hold, and ends their subscriptions. */
export async function clearDeleted(runtime: Runtime, queues: readonly string[]): Promise<void> {
  for (const queue of queues) {
    for (let more = true; more; ) {
      const cleared = await runtime.run(clearBatch, queue);
      await discardCohorts(runtime, cleared.cohorts);
      more = cleared.more;
    }
  }
}

export const clearBatch = operation('queues.clearDeleted', 'write', async (tx, queue: string) => {
  // The lock keeps the queue from being made again, and sent to, before this ends.
  if (!(await tombstones.has(tx.db, queue, { lock: true }))) return { cohorts: [], more: false };
  await lockProvider(tx, queue);
  const cohorts = await dropCohorts(tx, sql`provider = ${queue}`);
  return { cohorts, more: (await cancelAllIn(tx, queue)).next !== undefined };
});

/** Which of these queues hold anything. */
export const findNotEmpty = operation('queues.findNotEmpty', 'read', async ({ db }, queues: string[]) => {
  const found = await db.tuples<[string]>(
    forEach(
      queues.map((queue) => ({ queue })),
      { queue: 'text' },
      ({ queue }) => {
        const feeds = sql`SELECT 1 FROM gatun.feeds WHERE provider = ${queue} AND stage <> 'done'`;
        return sql`SELECT ${queue} WHERE EXISTS (${feeds}) OR ${hasBacklog(queue)}`;
      },
    ),
  );
  return found.flat();
});
