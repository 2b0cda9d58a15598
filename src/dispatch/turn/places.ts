import { NEVER } from '../../basics/time.js';
import type { PerLane } from '../../rules/lanes.js';
import { frontOf, queueAllowsAt } from '../../rules/line.js';
import type { Ledger } from '../ledger/ledger.js';
import { deleteQueues, type Place, placeOf, type QueueKey, upsertQueues } from '../ledger/queue-rows.js';
import type { LoadedLane, LoadedQueue } from './load-queues.js';

/** Sends the queues that were served to the back of the line, rests or parks the blocked, and drops the empty. */
export function updatePlaces(ledger: Ledger, lanes: LoadedLane[], reserve: PerLane<number>): void {
  const { db, provider, state, now } = ledger;
  const places: Place[] = [];
  const empty: QueueKey[] = [];
  for (const { queues, held, unstored } of lanes) {
    for (const key of held) places.push(placeOf(key, null, 0));
    for (const queue of queues.toSorted(byTurnServed)) {
      if (unstored) {
        storeRest(ledger, queue);
        continue;
      }
      const allowsAt = queueAllowsAt(queue, reserve[queue.key.lane]);
      if (!frontOf(queue) && !queue.partial) empty.push(queue.key);
      else if (allowsAt > now || (queue.servedAs && queues.length > 1)) {
        places.push(placeOf(queue.key, allowsAt < NEVER ? Math.max(now, allowsAt) : null, ++state.tickets));
      }
    }
  }
  if (places.length > 0) db.write(upsertQueues(provider, places));
  deleteQueues(db, provider, empty);
}

/** Queues the newcomers that were not leased. What is left of a span that was cut is stored already. */
function storeRest(ledger: Ledger, queue: LoadedQueue): void {
  for (const head of queue.heads) if (head.taken === 0 && !head.expired) ledger.put(head);
  if (frontOf(queue)) ledger.wakeQueue(queue.key);
}

function byTurnServed(a: LoadedQueue, b: LoadedQueue): number {
  return (a.servedAs ?? 0) - (b.servedAs ?? 0);
}
