// Compiled by types.test.js and never run. Each `@ts-expect-error` fails the test if its line compiles.
import {
  createGatun,
  type Delivery,
  type Gatun,
  type GatunConfig,
  type HoldScope,
  handler,
  http,
  type MessageQuery,
  type Provider,
  queue,
  type Schedule,
  webhook,
  workflow,
} from 'gatun';
import type { apns, fcm, smtp, twilio, webpush } from 'gatun/providers';
import { createApp } from 'gatun/server';

const gatun = await createGatun({
  database: './gatun.db',
  providers: {
    api: http({ baseUrl: 'https://api.example.com', limit: '50/s' }),
    sums: handler(async ({ payload }: Delivery<number[]>) => payload.length, { concurrency: 1 }),
  },
});

await gatun.send('api', { to: '/codes', payload: { code: 4821 }, lane: 'urgent', ttl: '60s' });
await gatun.sendBatch([{ provider: 'sums', payload: [1] }, { provider: 'api' }]);
(await gatun.call('sums', { payload: [1, 2] })) satisfies number;

// @ts-expect-error: no such provider
await gatun.send('sms', { payload: [1] });
// @ts-expect-error: the payload of another type
await gatun.send('sums', { payload: ['1'] });
// @ts-expect-error: a payload is required
await gatun.send('sums', {});
// @ts-expect-error: one bad payload in a batch
await gatun.sendMany('sums', [{ payload: [1] }, { payload: 2 }]);
// @ts-expect-error: the payload must suit the provider beside it
await gatun.sendBatch([{ provider: 'sums', payload: 'text' }]);
// @ts-expect-error: so must a fallback's
await gatun.send('api', { fallback: [{ provider: 'sums', payload: 'text' }] });
// @ts-expect-error: no such lane
await gatun.send('api', { lane: 'high' });
// @ts-expect-error: no such field
await gatun.send('api', { priority: 1 });
// @ts-expect-error: the result is a number
(await gatun.call('sums', { payload: [1] })) satisfies string;
// @ts-expect-error: no such provider
await gatun.startWorker({ providers: ['sms'] });
// @ts-expect-error: no such provider
await gatun.setGroup('sms', 'tenant', { limit: '5/s' });

declare const addressed: {
  mail: ReturnType<typeof smtp>;
  sms: ReturnType<typeof twilio>;
  push: ReturnType<typeof fcm>;
  ios: ReturnType<typeof apns>;
  web: ReturnType<typeof webpush>;
};
declare const name: string;
const to = 'someone';
const letter = { subject: 'Hi', text: 'Hi' };
const daily = { cron: '0 9 * * *', lane: 'bulk' } as const;
const base = {
  database: './gatun.db',
  providers: { ...addressed, hooks: webhook(), jobs: queue() },
  categories: { news: {} },
};
const workflows = {
  report: workflow(async (_ctx, input: { day: number }) => input.day),
  tidy: workflow(async () => {}),
};

const app = await createGatun({
  ...base,
  workflows: { ...workflows, inline: workflow(async (ctx) => ctx.runId) },
  schedules: {
    report: { ...daily, run: { workflow: 'report', input: { day: 1 }, group: 'a' } },
    tidy: { ...daily, run: { workflow: 'tidy' } },
    inline: { cron: '0 9 * * *', lane: 'bulk', timezone: 'UTC', run: { workflow: 'inline' } },
    mail: { ...daily, send: { provider: 'mail', to, payload: letter, category: 'news' } },
    job: { ...daily, send: { provider: 'jobs' } },
    news: { ...daily, publish: { topic: 'made-later', payload: 1, category: 'news' } },
  },
});
(await (await app.startRun('inline')).result()) satisfies string;

const full = { ...base, workflows };
// @ts-expect-error: no such workflow
await createGatun({ ...full, schedules: { a: { ...daily, run: { workflow: 'typo' } } } });
// @ts-expect-error: no such workflow
await createGatun({ ...base, schedules: { a: { ...daily, run: { workflow: 'tidy' } } } });
// @ts-expect-error: no such workflow
await app.pause({ workflow: 'typo' });
// @ts-expect-error: no such workflow
await app.listRuns({ workflow: 'typo' });
// @ts-expect-error: no such workflow
await app.cancelRun({ workflow: 'typo', singletonKey: 'a' });
// @ts-expect-error: no such workflow
await app.signal('paid', 1, { workflow: 'typo' });

// @ts-expect-error: the wrong input
await createGatun({ ...full, schedules: { a: { ...daily, run: { workflow: 'report', input: 1 } } } });

// @ts-expect-error: no such provider
await createGatun({ ...full, schedules: { a: { ...daily, send: { provider: 'typo' } } } });
// @ts-expect-error: no such provider
await app.pause({ provider: 'typo' });
// @ts-expect-error: no such provider
await app.resume({ provider: 'typo' });
// @ts-expect-error: no such provider
await app.cancel({ provider: 'typo' });
// @ts-expect-error: no such provider
await app.replay({ provider: 'typo' });
// @ts-expect-error: no such provider
await app.listMessages({ provider: 'typo' });
// @ts-expect-error: no such provider
await app.listSubscriptions({ provider: 'typo' });
// @ts-expect-error: no such provider
await app.listSuppressions({ provider: 'typo' });
// @ts-expect-error: no such provider
await app.restore({ provider: 'typo' });
// @ts-expect-error: no such provider
await app.suppress({ provider: 'typo', to });
// @ts-expect-error: no such provider
await app.optOut({ provider: 'typo', to });
// @ts-expect-error: no such provider
await app.importOptOuts({ provider: 'typo' }, []);
// @ts-expect-error: no such provider
await app.getSubscription({ topic: 'news', provider: 'typo' });
// @ts-expect-error: no such provider
await app.subscribe('news', { provider: 'sms', to, fallback: [{ provider: 'typo' }] });
// @ts-expect-error: no such provider
await app.updateSubscription('1', { fallback: [{ provider: 'typo' }] });

// @ts-expect-error: no such category
await createGatun({ ...full, schedules: { a: { ...daily, publish: { topic: 'a', category: 'typo' } } } });
// @ts-expect-error: no such category
await createGatun({ ...full, schedules: { a: { ...daily, send: { provider: 'jobs', category: 'typo' } } } });

// @ts-expect-error: no such field
await createGatun({ ...full, schedules: { a: { ...daily, run: { workflow: 'tidy', inptu: 1 } } } });
// @ts-expect-error: no such field
await app.pause({ provider: 'mail', resaon: 'a' });

// @ts-expect-error: no address
await app.send('mail', { payload: letter });
// @ts-expect-error: no address
await app.sendMany('sms', [{ payload: { text: 'Hi' } }]);
// @ts-expect-error: no address
await app.call('push', { payload: {} });
// @ts-expect-error: no address
await app.send('ios', { payload: { aps: {} } });
// @ts-expect-error: no address
await app.send('web', { payload: 1 });
// @ts-expect-error: no address
await app.sendBatch([{ provider: 'hooks', payload: 1 }]);
// @ts-expect-error: no address
await app.subscribe('news', { provider: 'mail' });
// @ts-expect-error: no address
await createGatun({ ...full, schedules: { a: { ...daily, send: { provider: 'mail', payload: letter } } } });

await app.sendMany('sms', [
  { to, payload: { text: 'Hi' }, fallback: [{ provider: 'mail', payload: letter }] },
]);
await app.call('push', { to, payload: {} });
await app.send('ios', { to, payload: { aps: {} } });
await app.subscribe('news', { provider: 'jobs' });
await app.subscribe('news', {
  provider: 'sms',
  to,
  fallback: [{ provider: 'mail', to }, { provider: 'web' }],
});
await app.updateSubscription('1', { fallback: [{ provider: 'mail', to }] });
await app.pause({ provider: 'mail', workflow: 'tidy', reason: 'A test' });
await app.pause();

// Names that are known only at run time, and those of things that are stored, pass.
await app.pause({ provider: name, workflow: name });
await app.pause({ provider: `tenant-${name}` });
await app.pause({ provider: 'stored' as string });
await app.pause({ topic: 'made-later', schedule: 'stored' });
await app.resume({} as HoldScope);
await app.listMessages({} as MessageQuery);
await app.receive('stored');
await gatun.pause({ workflow: 'of-another-process' });
await createGatun({ ...base, schedules: { a: { ...daily, send: { provider: name, category: name } } } });
await createGatun({ ...full, schedules: {} as Record<string, Schedule> });
await createGatun({} as GatunConfig);
await createGatun<typeof base.providers>({ database: './gatun.db', providers: base.providers });

// Code that is written for any instance takes a typed one.
app satisfies Gatun;
createApp(app, { keys: [] });
addressed.mail satisfies Provider<typeof letter>;
export const pauseOne = <P extends GatunConfig['providers']>(any: Gatun<P>, provider: keyof P & string) =>
  any.pause({ provider });
export const open = <P extends GatunConfig['providers']>(config: GatunConfig<P>) => createGatun(config);
