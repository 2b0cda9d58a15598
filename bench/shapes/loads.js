// What a client does to a shape. Each function resolves to rates by name.
import { now, payload } from '../tools.js';
import { messagesOf } from './backlogs.js';

const WINDOW = 400;
const CALLERS = 10;

/** Repeats `task`, which resolves to how much it did, until the window ends, `most` is done, or it does nothing. */
async function rateOf(task, most = Number.POSITIVE_INFINITY) {
  const startedAt = now();
  let [turn, done] = [0, 0];
  async function caller() {
    for (let did = 1; did > 0 && done < most && now() - startedAt < WINDOW; ) {
      did = await task(turn++);
      done += did;
    }
  }
  await Promise.all(Array.from({ length: CALLERS }, caller));
  return (done / (now() - startedAt)) * 1000;
}

export async function loadBacklog(way, shape) {
  const queueAt = (turn) => `queue-${turn % shape.providers}`;
  async function send(turn) {
    await way.send(queueAt(turn), messagesOf(shape, turn * shape.batch, shape.batch));
    return shape.batch;
  }
  async function take(turn) {
    const receipts = await way.receive(queueAt(turn));
    const failed = receipts.filter((_, index) => shape.fails(index));
    const handled = receipts.filter((_, index) => !shape.fails(index));
    if (failed.length > 0) await way.postpone(queueAt(turn), failed);
    if (handled.length > 0) await way.ack(queueAt(turn), handled);
    return receipts.length;
  }
  // The three interfaces share one backlog.
  return { send: await rateOf(send), receive: await rateOf(take, shape.due / 3) };
}

/** Subscribes a queue with a filter that no other has. */
export function subscribeQueue(way, topic, index) {
  const filter = { customer: [`customer-${index}`], total: [{ numeric: ['>=', index] }] };
  return way.subscribe(topic, `queue-${index}`, filter);
}

export async function loadSubscribe(way, queues, topic) {
  const subscribe = (turn) => (turn < queues ? subscribeQueue(way, topic, turn).then(() => 1) : 0);
  return { subscribe: await rateOf(subscribe) };
}

/** Each publication passes the filter of one subscriber. */
export async function loadFilters(way, subscribers, topic) {
  async function publishAndReceive(turn) {
    const index = turn % subscribers;
    await way.publish(topic, payload(), { customer: `customer-${index}`, total: index });
    const receipts = await way.receive(`queue-${index}`, 20);
    if (receipts.length === 0) throw new Error('A publication did not reach its queue.');
    await way.ack(`queue-${index}`, receipts);
    return receipts.length;
  }
  return { 'publish to receive': await rateOf(publishAndReceive) };
}
