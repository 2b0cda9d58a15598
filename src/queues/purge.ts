import { cancelBatch, lockProvider, operation, type Swept, type Tx } from '../core/index.js';
import { cancelUnmadeDeliveries } from '../topics/cancel-unmade.js';

export const purgeBatch = operation(
  'queues.purge',
  'write',
  (tx, { queue }: { queue: string; after: number }) => cancelAllIn(tx, queue),
);

/** Cancels one batch of all that a queue holds, whether it waits, is received or is yet to be made. */
export async function cancelAllIn(tx: Tx, provider: string): Promise<Swept> {
  const lock = await lockProvider(tx, provider);
  const unmade = await cancelUnmadeDeliveries(lock, { provider }, 0);
  const made = await cancelBatch(lock, { provider, author: 'a purge of its queue' }, 0, { pulledToo: true });
  return { count: unmade.count + made.count, next: (unmade.next ?? made.next) === undefined ? undefined : 0 };
}
