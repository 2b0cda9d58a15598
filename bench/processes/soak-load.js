import { createGatun, handler, queue, Rejected, Retry, workflow } from '../../dist/index.js';
import { settledMemory } from '../memory.js';
import { now, payload, sleep } from '../tools.js';

const ROUND = 1000;
const SENDS = 30;
const KEPT = '30s';

/** Of fifty calls, one fails for good and two have to be repeated. */
function unreliable() {
  const draw = Math.random();
  if (draw < 0.02) throw new Rejected();
  if (draw < 0.06) throw new Retry();
}

const providers = {
  grouped: handler(unreliable, { limit: '500/s', perGroup: { limit: '20/s' } }),
  plain: handler(unreliable),
  jobs: queue({ maxReceives: 3 }),
};

const errand = workflow(async (ctx, input) => {
  await ctx.step('prepare', () => payload());
  await ctx.sleep('2s');
  // A rejected call fails the run.
  await ctx.call('plain', { payload: input });
});

/** Groups and keys are ever new, so that whatever is kept for each of them shows as growth. */
function round(gatun, number) {
  const dedupe = (index) => ({ key: `${number}-${index}`, for: KEPT });
  return Promise.all([
    ...Array.from({ length: SENDS }, (_, index) =>
      gatun.send('grouped', { payload: payload(), group: `${number}-${index % 5}`, dedupe: dedupe(index) }),
    ),
    // These keys are kept for a day, which no soak outlasts, so they repeat.
    gatun.send('plain', { payload: {}, idempotencyKey: `key-${number % 100}` }),
    gatun.send('plain', { payload: payload(), lane: 'urgent', ttl: '10s' }),
    gatun.send('plain', { payload: payload(), sendAt: new Date(Date.now() + 5000) }),
    gatun.send('jobs', { payload: payload() }),
    gatun.publish('news', { payload: payload(), dedupe: dedupe('news') }),
    gatun.startRun('errand', payload(), { singletonKey: `errand-${number}` }),
  ]);
}

/** An application under a steady load of every kind. */
export default async function soakLoad({ place }) {
  const gatun = await createGatun({
    database: place,
    providers,
    workflows: { errand },
    retention: { finished: KEPT, failed: KEPT },
  });
  const readers = Array.from({ length: 10 }, (_, index) => ({ to: `reader-${index}` }));
  await gatun.importSubscribers('news', { provider: 'plain' }, readers);
  await gatun.subscribe('news', { provider: 'jobs' });
  await gatun.startWorker();
  gatun.consume('jobs', unreliable, { concurrency: 4 });

  return {
    memory: settledMemory,
    async run(duration) {
      const [startedAt, before] = [now(), process.cpuUsage()];
      for (let number = 1; now() - startedAt < duration; number++) {
        await round(gatun, number);
        await sleep(Math.max(0, startedAt + number * ROUND - now()));
      }
      const { user, system } = process.cpuUsage(before);
      const counts = Object.values((await gatun.status()).providers).map(({ counts }) => counts);
      const total = (state) => counts.reduce((sum, count) => sum + count[state], 0);
      return {
        share: (user + system) / 1000 / duration,
        sent: total('sent'),
        failed: total('failed'),
        waiting: total('waiting'),
      };
    },
  };
}
