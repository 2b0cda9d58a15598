// Default, durable settings, through the package's public entry point.
import * as api from '../../dist/index.js';
import { inParallel } from '../tools.js';

function providerFor({ run, url, webhook, limit, groupByAddress }) {
  if (webhook) return api.webhook({ ...webhook, allowPrivate: true });
  if (url) return api.http({ baseUrl: url, limit: limit && `${limit.max}/${limit.window / 1000}s` });
  const provider = api.handler(({ payload }) => run(payload));
  // An import cannot name groups, but an adapter can, as that of webhooks does.
  if (groupByAddress) provider.adapter.checkAddress = (to) => ({ group: to });
  return provider;
}

export async function openQueue(database, job) {
  const gatun = await api.createGatun({ database, providers: { work: providerFor(job) } });
  const to = job.webhook && job.url;
  return {
    gatun,
    send: (payload, lane) => gatun.send('work', { to, payload, lane }),
    sendMany: (payloads, lane) =>
      gatun.sendMany(
        'work',
        payloads.map((payload) => ({ to, payload, lane })),
      ),
    start: () => gatun.startWorker(),
    isDrained: async (count) => (await gatun.status()).providers.work.counts.sent >= count,
  };
}

/** Each service that subscribes is a provider of its own. */
export async function openTraffic(database, { name, run, settings, subscribers, encryption }) {
  const providerOf = (service) => `${name}-${service}`;
  const names = subscribers ? [...new Set(subscribers.map(({ service }) => providerOf(service)))] : [name];
  const providers = names.map((provider) => [provider, api.handler(({ payload }) => run(payload), settings)]);
  const gatun = await api.createGatun({ database, encryption, providers: Object.fromEntries(providers) });
  await inParallel(subscribers?.length ?? 0, (index) => {
    const { service, to, tenant } = subscribers[index];
    const filter = tenant && { tenant: [tenant] };
    return gatun.subscribe(name, { provider: providerOf(service), to, group: tenant, filter });
  });
  return {
    gatun,
    send: (message) => gatun.send(name, message),
    sendMany: (messages) => gatun.sendMany(name, messages),
    publish: (publication) => gatun.publish(name, publication),
    start: () => gatun.startWorker(),
    async isDrained(count) {
      const status = await gatun.status();
      return names.reduce((sent, provider) => sent + status.providers[provider].counts.sent, 0) >= count;
    },
    async isEmpty() {
      const { waiting, sending } = (await gatun.status()).providers[name].counts;
      return waiting + sending === 0;
    },
    close: () => gatun.close(),
  };
}

export async function openTopic(database, job) {
  const { gatun, start, isDrained } = await openQueue(database, job);
  function* subscribers(count) {
    for (let index = 0; index < count; index++) yield { to: `device-${index}` };
  }
  return {
    start,
    isDrained,
    subscribe: (count) => gatun.importSubscribers('everyone', { provider: 'work' }, subscribers(count)),
    publish: (payload) => gatun.publish('everyone', { payload, lane: 'bulk' }),
  };
}

export async function openWorkflows(database, { steps, step, onSleep }) {
  const stepper = api.workflow(async (ctx) => {
    for (let index = 0; index < steps; index++) await ctx.step(`step ${index}`, step);
  });
  const sleeper = api.workflow(async (ctx) => {
    await ctx.step('before', onSleep);
    await ctx.sleep('1h');
  });
  const gatun = await api.createGatun({ database, providers: {}, workflows: { stepper, sleeper } });
  await gatun.startWorker();
  return {
    async startStepper(input) {
      const run = await gatun.startRun('stepper', input);
      return () => run.result();
    },
    startSleeper: (input) => gatun.startRun('sleeper', input),
  };
}
