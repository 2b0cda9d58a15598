import { queue as newQueue } from '../adapters/queue.js';
import { resolveProvider } from '../adapters/resolve.js';
import type { Runtime } from '../runtime/runtime.js';
import { discardCohorts } from '../topics/cohorts.js';
import { clearBatch } from './deletion.js';

/** Empties these queues that do not exist, and ends the subscriptions that do not outlive them. */
export async function clearDeleted(runtime: Runtime, queues: readonly string[]): Promise<void> {
  const { renders, categories } = runtime;
  for (const queue of queues) {
    const { policy } = resolveProvider(queue, newQueue());
    for (let more = true; more; ) {
      const cleared = await runtime.run(clearBatch, {
        provider: queue,
        policy,
        renders,
        categories,
        visibility: 0,
      });
      await discardCohorts(runtime, cleared.cohorts);
      more = cleared.more;
    }
  }
}
