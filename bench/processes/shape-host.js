import { startAwsEndpoint } from '../../dist/aws/index.js';
import { createGatun, handler, Retry } from '../../dist/index.js';
import { startServer } from '../../dist/server/index.js';
import { API_KEY } from '../api-client.js';
import { BACKLOGS, messagesOf } from '../shapes/backlogs.js';
import { loadBacklog, loadFilters, loadSubscribe, subscribeQueue } from '../shapes/loads.js';
import { throughLibrary } from '../shapes/ways.js';
import { counter, inParallel, now, sleep } from '../tools.js';

const LONGEST_DRAIN = 1000;

/** Serves every interface for one shape, and takes the measurements that go through the library. */
export default async function shapeHost({ place, backlog = 'plain', queues, credentials }) {
  const shape = BACKLOGS[backlog];
  const calls = counter();
  // A plain throw would overtake the successes before it, and this shape would measure the breaker.
  async function work() {
    calls.add();
    if (shape.fails(calls.count)) throw new Retry();
  }
  const providers = Array.from({ length: shape.providers }, (_, index) => [
    `handler-${index}`,
    handler(work, shape.settings),
  ]);
  const gatun = await createGatun({ database: place, providers: Object.fromEntries(providers) });
  await inParallel(queues ?? shape.providers, (index) => gatun.putQueue(`queue-${index}`, shape.settings));
  const api = await startServer(gatun, { port: 0, keys: [{ name: 'bench', key: API_KEY, scope: 'admin' }] });
  const aws = await startAwsEndpoint(gatun, { port: 0, credentials: [credentials] });
  const library = throughLibrary(gatun);

  async function stock(kind) {
    const batch = Math.min(shape.batch * 100, shape.stock / shape.providers, shape.stock / 10);
    for (let turn = 0; turn * batch < shape.stock; turn++) {
      await library.send(`${kind}-${turn % shape.providers}`, messagesOf(shape, turn * batch, batch));
    }
  }

  /** From the start of a worker until the calls are made, or have gone on for long enough. */
  async function drain() {
    const startedAt = now();
    const worker = await gatun.startWorker();
    await calls.reached(1);
    await Promise.race([calls.reached(shape.due), sleep(LONGEST_DRAIN)]);
    await worker.stop();
    return (calls.count / (now() - startedAt)) * 1000;
  }

  return {
    urls: () => ({ api: api.url, aws: aws.url }),
    createTopic: (name) => gatun.createTopic(name),
    loadSubscribe: (topic) => loadSubscribe(library, queues, topic),
    async loadFilters(topic) {
      await inParallel(queues, (index) => subscribeQueue(library, topic, index));
      await gatun.startWorker();
      return loadFilters(library, queues, topic);
    },
    async loadBacklog() {
      await stock('queue');
      const startedAt = now();
      await stock('handler');
      const fill = (shape.stock / (now() - startedAt)) * 1000;
      return { fill, drain: await drain(), ...(await loadBacklog(library, shape)) };
    },
    async import(topic, count) {
      const subscribers = Array.from({ length: count }, (_, index) => ({ to: `device-${index}` }));
      await gatun.importSubscribers(topic, { provider: 'handler-0' }, subscribers);
    },
  };
}
