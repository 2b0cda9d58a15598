import { http, webhook } from 'gatun';
import { drain, fakeProvider } from 'gatun/testing';
import { expect, onTestFinished, test } from 'vitest';
import { sqlite } from '../support/stores.js';

test("a subscription's options are checked as a message's are, and a refusal changes nothing", async () => {
  const fake = await fakeProvider();
  onTestFinished(() => fake.close());
  const gatun = await sqlite.open({
    providers: { hooks: webhook({ allowPrivate: true }), api: http({ baseUrl: fake.url }) },
  });
  const subscribe = (provider, options) => gatun.subscribe('orders', { provider, to: fake.url, options });
  await subscribe('hooks', { headers: { 'x-shop': 'north' } });

  for (const [provider, options, field] of [
    ['hooks', { header: { 'x-shop': 'south' } }, 'options.header'],
    ['hooks', { headers: { 'webhook-id': 'mine' } }, 'options.headers'],
    ['hooks', { contentType: 7 }, 'options.contentType'],
    ['hooks', null, 'options'],
    ['api', { method: 'SEND' }, 'options.method'],
  ]) {
    await expect(subscribe(provider, options)).rejects.toMatchObject({
      code: 'invalid',
      field: expect.stringContaining(field),
    });
  }

  await gatun.startWorker();
  await gatun.publish('orders', { payload: { total: 140 } });
  await drain(gatun);
  expect(fake.arrivals.map(({ headers }) => headers['x-shop'])).toEqual(['north']);
});
