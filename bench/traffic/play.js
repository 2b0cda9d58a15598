import { counter, fillWith, inParallel, now, sleep, until } from '../tools.js';
import { messagesOf } from './shapes.js';

/** Stores the messages, and waits until the last is due. */
async function store(traffic, count, nextMessage) {
  let lastDue = 0;
  await fillWith(traffic.sendMany, count, () => {
    const message = nextMessage();
    lastDue = Math.max(lastDue, message.sendAt);
    return message;
  });
  await sleep(Math.max(0, lastDue - Date.now()));
}

/**
 * Plays about `count` deliveries of a shape, and resolves to how many succeeded each second. The time runs
 * until every message has had a call and the successes are recorded, so the backoff of the last few failures,
 * in which nothing works, is left out. After `within` ms it ends with what is done, as `isCutShort`.
 */
export async function play(subject, shape, { name, count, seed, within, encryption }) {
  const tenants = Math.ceil(shape.tenants(count));
  const reach = shape.topic?.reach ?? 1;
  const sends = Math.ceil(count / reach);
  const nextMessage = messagesOf(shape, { tenants, seed });

  const [firstCalls, successes, failed] = [counter(), counter(), new Set()];
  async function run({ serial, failsOnce }) {
    if (!failed.has(serial)) firstCalls.add();
    if (failsOnce && !failed.has(serial)) {
      failed.add(serial);
      throw new Error('The provider is busy.');
    }
    successes.add();
  }

  const { settings, retries } = shape;
  const subscribers = shape.topic?.subscribers(tenants);
  const traffic = await subject.openTraffic({ name, encryption, run, settings, retries, subscribers });
  if (shape.isStored) await store(traffic, sends, nextMessage);
  else await traffic.start();

  const startedAt = now();
  let isCutShort = false;
  const send = shape.topic ? traffic.publish : traffic.send;
  const offered = shape.isStored
    ? traffic.start()
    : inParallel(sends, () => isCutShort || send(nextMessage()));
  isCutShort = await Promise.race([
    offered.then(() => firstCalls.reached(sends * reach)).then(() => false),
    sleep(within, true),
  ]);
  const succeeded = successes.count;
  if (!isCutShort) await until(() => traffic.isDrained(succeeded));
  const rate = (succeeded / (now() - startedAt)) * 1000;

  await offered;
  if (!isCutShort) await successes.reached(sends * reach);
  await traffic.close();
  if (successes.count > sends * reach) throw new Error(`${successes.count} deliveries of ${sends * reach}.`);
  return { rate, isCutShort };
}
