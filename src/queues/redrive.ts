import { lockProvider, operation, type RedriveStep, redriveBatch, type Tx } from '../core/index.js';
import { tombstones } from './deletion.js';

/** What a process knows of a queue to redrive, and of the queues that its messages could go to. */
export type RedriveTerms = Pick<RedriveStep, 'queues' | 'isOrdered'> & { queue: string };

export const redriveStep = operation('queues.redrive', 'write', moveBatch);

/** Undefined if `to` is deleted, or is not among `queues`. */
export async function moveBatch(tx: Tx, { queue, ...step }: RedriveStep & RedriveTerms) {
  const [lock, deleted] = await Promise.all([lockProvider(tx, queue), tombstones.keys(tx.db)]);
  // The caller may not have heard of a deletion yet, and what arrives in a deleted queue is cancelled.
  const queues = new Map(step.queues);
  for (const name of deleted) queues.delete(name);
  return step.to === undefined || queues.has(step.to) ? redriveBatch(lock, { ...step, queues }) : undefined;
}
