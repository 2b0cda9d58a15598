import { lockProvider, operation, type RedriveStep, redriveBatch, type Tx } from '../core/index.js';
import { tombstones } from './deletion.js';

export const redriveStep = operation('queues.redrive', 'write', moveBatch);

/** Undefined if `to` is deleted, or is not among `queues`. */
export async function moveBatch(tx: Tx, { queue, ...step }: RedriveStep & { queue: string }) {
  const [lock, deleted] = await Promise.all([lockProvider(tx, queue), tombstones.keys(tx.db)]);
  // The caller may not have heard of a deletion yet, and what arrives in a deleted queue is cancelled.
  const queues = new Map(step.queues);
  for (const name of deleted) queues.delete(name);
  return step.to === undefined || queues.has(step.to) ? redriveBatch(lock, { ...step, queues }) : undefined;
}
