import { createGatun, Gone, handler, queue, Rejected, Retry, Suspect, Throttled, workflow } from 'gatun';
import { virtualClock } from 'gatun/testing';

const TENANTS = 2000;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const tenant = (index) => `tenant-${String(index % TENANTS).padStart(4, '0')}`;
const phone = (index) => `+1555${String(index).padStart(7, '0')}`;
const hook = (index) => `https://${tenant(index)}.example.com/webhooks/orders`;

function sms({ to, group }) {
  if (to === phone(100)) throw new Rejected('The number is a landline.', { code: 21614 });
  if (to.endsWith('13')) throw new Gone('The number is not in service.');
  if (group === tenant(77)) throw new Rejected('The sender is not verified.', { code: 21608 });
}

function hooks({ group }) {
  if (group === tenant(7)) throw new Retry('503 Service Unavailable', { code: 503 });
  if (group === tenant(8)) throw new Throttled('429 Too Many Requests', { retryAfter: '1h' });
  if (group === tenant(9)) throw new Gone('410 Gone', { code: 410 });
}

function push({ to }) {
  if (to.startsWith('old')) throw new Suspect('The token belongs to another project.');
}

const sync = workflow(async (ctx, { failing }) => {
  await ctx.step('list accounts', () => {});
  await ctx.each(times(4, tenant), String, async (item, name) => {
    await item.call('llm', { payload: name, cost: { tokens: 4000 } }, { name: 'summarise' });
    await item.sleep('8s');
    await item.step('save', () =>
      name === failing ? Promise.reject(new Rejected('The row is locked.')) : name,
    );
  });
  await ctx.waitFor('approved');
});

/** Five minutes of a platform with 2,000 tenants, a few of them in trouble. It gives the links of what is worth a look. */
export async function playTenants(database, logger) {
  const clock = virtualClock();
  const gatun = await createGatun({
    database,
    clock,
    logger,
    providers: {
      sms: handler(sms, { limit: ['10/s', '20000/day'], perGroup: { limit: '8/s' } }),
      hooks: handler(hooks, { isolated: true }),
      push: handler(push, { limit: '100/s' }),
      mail: handler(() => {}),
      llm: handler(() => {}, { limit: ['1/5s', '90000 tokens/day'] }),
      exports: queue({ maxReceives: 1, deadLetter: 'stuck-exports' }),
      'stuck-exports': queue(),
    },
    schedules: { digest: { cron: '0 9 * * *', lane: 'bulk', publish: { topic: 'news' } } },
    workflows: { sync },
  });
  await gatun.startWorker();
  const endpoints = await Promise.all(
    times(TENANTS, (index) =>
      gatun.subscribe('orders', { provider: 'hooks', to: hook(index), owner: tenant(index) }),
    ),
  );
  await gatun.importSubscribers(
    'news',
    { provider: 'sms', cohort: 'customers' },
    times(5000, (index) => ({ to: phone(index) })),
  );
  await gatun.importSubscribers(
    'app',
    { provider: 'push', cohort: 'old app' },
    times(3000, (index) => ({ to: `old-${index}` })),
  );
  await gatun.optOut({ provider: 'sms', to: phone(100), group: tenant(3), detail: 'Replied STOP.' });
  const held = await gatun.publish('app', { lane: 'bulk' });
  const [failed, waiting] = [
    await gatun.startRun('sync', { failing: tenant(2) }),
    await gatun.startRun('sync', {}),
  ];
  await gatun.sendMany(
    'exports',
    times(340, (index) => ({ group: tenant(index), sendAt: clock.now() + (index % 5 ? 0 : 3_600_000) })),
  );
  await gatun.receive('exports', { max: 12 });
  const fallback = [{ provider: 'mail', to: 'ada@example.com' }];
  const message = await gatun.send('sms', { to: phone(100), group: tenant(5), lane: 'urgent', fallback });

  for (let step = 0; step < 30; step++) {
    const code = (index) => ({
      to: phone(200 + step * 40 + index),
      group: tenant(step * 67 + index),
      lane: 'urgent',
      ttl: '60s',
    });
    await gatun.sendMany(
      'sms',
      times(8 + ((step * 7) % 13), (index) => ({ ...code(index), sendAt: clock.now() + index * 500 })),
    );
    await Promise.all(
      [7, 8, 9, ...times(64, (index) => 10 + step * 64 + index)].map((index) =>
        gatun.publish('orders', { group: tenant(index) }),
      ),
    );
    if (step === 4)
      await gatun.sendMany(
        'sms',
        times(40, (index) => ({ to: phone(index), group: tenant(77) })),
      );
    if (step === 18)
      await gatun.sendMany(
        'sms',
        times(6000, (index) => ({
          to: phone(5000 + index),
          group: tenant(index % 2 ? 42 : (index ** 1.5) | 0),
          lane: 'bulk',
        })),
      );
    await clock.advance('10s');
  }
  await gatun.setGroup('sms', tenant(42), { limit: ['2/s', '5000/day'] });
  await gatun.pause({
    provider: 'sms',
    group: tenant(42),
    reason: 'Asking them about this campaign.',
    author: 'on call',
  });
  await gatun.publish('news', { lane: 'bulk', sendAt: clock.now() + 7_200_000 });
  await gatun.receive('exports', { max: 5 });
  await clock.advance('1s');

  const links = {
    overview: '',
    messages: 'messages',
    message: `messages/${message.id}`,
    address: `addresses?to=${phone(100)}`,
    providers: 'providers',
    provider: 'providers/sms',
    stops: 'providers/hooks?by=stops',
    group: `providers/sms/${tenant(42)}`,
    queues: 'queues',
    queue: 'queues/exports',
    publications: 'publications',
    publication: `publications/${held.id}`,
    topics: 'topics',
    topic: 'topics/orders',
    endpoints: 'endpoints',
    endpoint: `endpoints/${endpoints[7].id}`,
    gone: `endpoints/${endpoints[9].id}`,
    schedules: 'schedules',
    runs: 'runs',
    run: `runs/${failed.id}`,
    waiting: `runs/${waiting.id}`,
    suppressions: 'suppressions',
    holds: 'holds',
  };
  return { gatun, links };
}
