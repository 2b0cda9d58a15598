import { queue } from 'gatun';
import { createApp } from 'gatun/server';
import { drain } from 'gatun/testing';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { range } from '../support/stage.js';
import { onEachStore, quietLogger, sqlite } from '../support/stores.js';
import { only, SUBSCRIBE, world } from './customer-world.js';
import { KEYS, serve } from './serve.js';

const verified = ({ body, headers }, secret) => new Webhook(secret).verify(body, headers);

test("every route is closed to a customer's key, but for those that were opened", async () => {
  const { gatun, customer, request, document } = await world(sqlite);
  const headers = { authorization: `Bearer ${(await customer('acme')).key}` };
  const open = [];
  for (const { method, path } of createApp(gatun, { keys: KEYS, logger: quietLogger }).routes) {
    const line = `${method === 'ALL' ? 'POST' : method} ${path.replace(/:\w+({.*})?|\*/g, 'x')}`;
    if ((await request(line, { as: null })).status !== 401) continue;
    const response = await request(line, { headers });
    const isClosed = response.status === 403 && (await response.json()).detail.includes('not open');
    const { operationId, security } = document.paths[path.replace(/:(\w+)/g, '{$1}')][method.toLowerCase()];
    expect(
      security.some((way) => way.customerKey),
      line,
    ).toBe(!isClosed);
    if (!isClosed) open.push(operationId);
  }
  expect(open.sort().join(' ')).toBe(
    'deleteSubscription getMessage getSubscription listMessages listSubscriptions listTopicSubscriptions ' +
      'publish replayMessage replayMessages resendMessage rotateSecret subscribe updateSubscription',
  );
});

onEachStore((store) => {
  test('a customer makes, tests, mends, recovers, rotates and removes an endpoint', async () => {
    const { gatun, fake, customer, endpoint, publish } = await world(store);
    const acme = await customer('acme');
    const headers = { authorization: 'Bearer their-own-token' };
    const { id, secret } = (await acme(SUBSCRIBE, endpoint('broken', { headers }))).body;
    const path = `/v1/subscriptions/${id}`;
    const delivered = async (line, body) => {
      const reply = await acme(line, body);
      await drain(gatun);
      return { ...fake.arrivals.at(-1), reply: reply.body };
    };

    const sample = await delivered('POST /v1/topics/events/publish', { subscription: id, payload: { n: 0 } });
    expect(verified(sample, secret)).toEqual({ n: 0 });
    expect(sample.headers).toMatchObject(headers);

    const since = gatun.clock.now() + 1000;
    await gatun.clock.advance('1s');
    await publish('acme', { n: 1 });
    await publish('globex', { n: 2 });
    const list = async (query) => (await acme(`GET /v1/messages?subscription=${id}&${query}`)).body.items;
    const [failed, ...more] = await list(`state=failed&since=${Math.floor(since)}`);
    expect(more).toEqual([]);
    const [tried] = await list(`until=${new Date(since).toISOString()}`);
    expect(tried.id).toBe(sample.headers['webhook-id']);
    expect(JSON.stringify(await acme(`GET /v1/messages/${failed.id}`))).not.toMatch(/payload|no such order/);
    expect((await acme(`GET /v1/messages/${failed.id}?payload=true`)).body).toMatchObject({
      subscription: id,
      payload: { n: 1 },
      attempts: [{ code: '400', reply: 'no such order' }],
    });

    const { to } = endpoint('mended');
    expect((await acme(`PATCH ${path}`, { to, headers: null })).body).toMatchObject({
      id,
      to,
      state: 'active',
    });
    const replayed = await delivered('POST /v1/messages/replay', { subscription: id, since });
    expect(replayed).toMatchObject({ reply: { replayed: 1 }, path: '/mended', body: '{"n":1}' });
    expect(replayed.headers.authorization).toBeUndefined();
    expect(await delivered(`POST /v1/messages/${tried.id}/replay`)).toMatchObject({ body: '{"n":0}' });

    const rotated = (await acme(`POST ${path}/rotate-secret`, { keepOld: '1h' })).body.secret;
    const resent = await delivered(`POST /v1/messages/${failed.id}/resend`);
    expect(resent.headers['webhook-id']).toBe(failed.id);
    for (const each of [secret, rotated]) expect(verified(resent, each)).toEqual({ n: 1 });
    expect((await acme(`GET /v1/messages/${resent.reply.id}`)).body).toMatchObject({ resendOf: failed.id });

    await acme(`PATCH ${path}`, { enabled: false });
    expect((await acme('GET /v1/subscriptions?state=disabled')).body.items).toMatchObject([{ id }]);
    expect((await acme(`DELETE /v1/topics/events/subscriptions/${id}`)).body).toEqual({ removed: true });
    expect((await acme('GET /v1/subscriptions')).body).toEqual({ items: [] });
  });

  test("what is not a customer's own is answered as what does not exist, and stays as it was", async () => {
    const { gatun, fake, customer, endpoint, publish, latest } = await world(store);
    const acme = await customer('acme');
    const own = (await acme(SUBSCRIBE, endpoint('broken'))).body.id;
    const others = [];
    for (const [topic, more] of [
      ['events', { owner: 'globex' }],
      ['events', { group: 'acme' }],
      ['events', { owner: 'acme', provider: 'inner-hooks' }],
      ['inner-topic', { owner: 'acme' }],
    ]) {
      const { id } = await gatun.subscribe(topic, endpoint('broken', more));
      await publish(more.owner ?? more.group, {}, topic);
      others.push([id, await latest({ subscription: id })]);
    }
    const direct = await gatun.send('hooks', { to: `${fake.url}/broken`, group: 'acme', payload: {} });
    others.push([others[0][0], direct.id]);
    await drain(gatun);
    const state = () => Promise.all([gatun.listSubscriptions(), gatun.listMessages(), fake.arrivals.length]);
    const before = await state();

    async function answers([subscription, message]) {
      const all = [];
      for (const request of [
        [`GET /v1/subscriptions/${subscription}`],
        [`PATCH /v1/subscriptions/${subscription}`, { enabled: false }],
        [`PATCH /v1/subscriptions/${subscription}`, { to: 'not a URL' }],
        [`POST /v1/subscriptions/${subscription}/rotate-secret`],
        [`DELETE /v1/topics/events/subscriptions/${subscription}`],
        ['POST /v1/topics/events/publish', { subscription, payload: {} }],
        [`GET /v1/messages?subscription=${subscription}`],
        ['POST /v1/messages/replay', { subscription, since: 0 }],
        [`GET /v1/messages/${message}?payload=true`],
        [`POST /v1/messages/${message}/replay`],
        [`POST /v1/messages/${message}/resend`],
      ]) {
        all.push(await acme(...request));
      }
      return JSON.parse(JSON.stringify(all).replaceAll(subscription, 'ID').replaceAll(message, 'ID'));
    }
    const missing = await answers([`${own}zz`, `${direct.id}zz`]);
    expect(missing.filter(({ status }) => status !== 404)).toEqual([
      { status: 200, body: { removed: false } },
    ]);
    for (const ids of others) expect(await answers(ids)).toEqual(missing);
    for (const list of [
      'subscriptions',
      'topics/events/subscriptions',
      `subscriptions?to=${fake.url}/broken`,
    ])
      expect((await acme(`GET /v1/${list}`)).body).toEqual({ items: [expect.objectContaining({ id: own })] });
    await drain(gatun);
    expect(await state()).toEqual(before);
  });

  test('subscribing to the URL of another owner neither tells of its end nor undoes it', async () => {
    const { gatun, customer, endpoint, publish } = await world(store);
    const { id } = await gatun.subscribe('events', endpoint('gone', { owner: 'globex' }));
    await publish('globex', {});
    const acme = await customer('acme');
    expect(Object.keys((await acme(SUBSCRIBE, endpoint('gone'))).body)).toEqual(['id', 'secret']);
    expect((await acme('GET /v1/subscriptions')).body.items).toMatchObject([{ state: 'active' }]);
    expect(await gatun.getSubscription(id)).toMatchObject({ state: 'gone' });
  });

  test('a key ends on every replica when it is revoked or expires', async () => {
    const { api, gatun, clock, place, customer } = await world(store);
    const replica = await serve(await store.open({ clock, providers: gatun.providers, ...place }));
    const keys = [
      await customer('acme', { on: replica }),
      await customer('acme', { on: replica, expires: '1s' }),
    ];
    const statuses = () => Promise.all(keys.map(async (as) => (await as('GET /v1/subscriptions')).status));
    expect(await statuses()).toEqual([200, 200]);
    expect((await api('GET /v1/keys?owner=acme')).body.items).toMatchObject(
      keys.map(({ id }) => ({ id, only })),
    );
    expect((await api(`DELETE /v1/keys/${keys[0].id}`)).body).toEqual({ revoked: true });
    expect(await statuses()).toEqual([401, 200]);
    await clock.advance('1s');
    expect(await statuses()).toEqual([401, 401]);
  });

  test('an owner makes 100 subscriptions to a topic and no more, even all at once', async () => {
    const { gatun, customer, endpoint } = await world(store);
    await Promise.all(range(97).map((n) => gatun.subscribe('events', endpoint(n, { owner: 'acme' }))));
    const [acme, globex] = [await customer('acme'), await customer('globex')];
    const replies = await Promise.all(range(6).map((n) => acme(SUBSCRIBE, endpoint(`new-${n}`))));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 200, 200, 409, 409, 409]);
    expect(replies.find(({ status }) => status === 409).body.detail).toContain('100 subscriptions');
    expect((await acme(SUBSCRIBE, endpoint(0))).status).toBe(200);
    expect((await globex(SUBSCRIBE, endpoint(0))).status).toBe(200);
  });
});

test("the operator's settings and names are neither given, nor shed, nor shown", async () => {
  const { gatun, customer, endpoint, request } = await world(sqlite);
  const theirs = { retry: { attempts: 2 }, limit: ['5/s'], deadLetter: 'inner-queue', data: 'inner-data' };
  const { id } = await gatun.subscribe('events', endpoint('a', { owner: 'acme', ...theirs }));
  const acme = await customer('acme');
  const given = (fields) => Object.entries(fields).map((entry) => Object.fromEntries([entry]));
  for (const attempt of [
    ...given({ ...theirs, group: 'b', owner: 'b', optedIn: true }).map((more) => [
      SUBSCRIBE,
      endpoint('b', more),
    ]),
    ...given({ retry: null, limit: null, deadLetter: null, data: null, group: 'b' }).map((changes) => [
      `PATCH /v1/subscriptions/${id}`,
      changes,
    ]),
    ...given({ lane: 'urgent', group: 'b', dedupe: { key: 'a', for: '1h' }, payloads: { a: 1 } }).map(
      (more) => ['POST /v1/topics/events/publish', { subscription: id, payload: {}, ...more }],
    ),
    ['POST /v1/topics/events/publish', { payload: {} }],
    [`DELETE /v1/topics/events/subscriptions/${id}?optOut=true`],
    ['GET /v1/subscriptions?owner=globex'],
    ['GET /v1/messages'],
    ['POST /v1/messages/replay', { since: 0 }],
    ...['inner-hooks', 'missing'].flatMap((provider) => [
      [SUBSCRIBE, endpoint('b', { provider })],
      [`GET /v1/subscriptions?provider=${provider}`],
      [`GET /v1/messages?subscription=${id}&provider=${provider}`],
      ['POST /v1/messages/replay', { subscription: id, provider }],
    ]),
    ['POST /v1/topics/other/subscriptions', endpoint('b')],
  ]) {
    const { status, body } = await acme(...attempt);
    expect(status, JSON.stringify(attempt)).toBe(403);
    expect(body.detail).not.toContain('inner');
  }

  const filter = { type: ['paid'] };
  expect((await acme(SUBSCRIBE, endpoint('a', { filter }))).body).toEqual({ id });
  expect(await gatun.getSubscription(id)).toMatchObject({ ...theirs, filter });
  const { body } = await acme(`GET /v1/subscriptions/${id}?payload=true`);
  expect(Object.keys(body).join(' ')).toBe('id topic provider to owner filter filterScope state createdAt');

  const large = {
    body: JSON.stringify('x'.repeat(2 ** 16)),
    headers: { authorization: `Bearer ${acme.key}` },
  };
  expect((await request(SUBSCRIBE, large)).status).toBe(413);
});

test("a waiting delivery tells of its own endpoint's trouble, and of nothing else", async () => {
  const { gatun, customer, endpoint, publish, latest } = await world(sqlite);
  const acme = await customer('acme');
  await acme(SUBSCRIBE, endpoint('down'));
  await publish('acme', {});
  const id = await latest();
  const waitingFor = async () => (await acme(`GET /v1/messages/${id}`)).body.waitingFor;
  expect(await waitingFor()).toMatchObject({
    reason: 'backoff',
    until: (await gatun.get(id)).waitingFor.until,
  });
  await gatun.pause({ provider: 'hooks', reason: 'globex is flooding' });
  expect((await gatun.get(id)).waitingFor.detail).toContain('globex');
  expect(await waitingFor()).toBeUndefined();
});

test("the operator's note on an opt-out is not shown", async () => {
  const { gatun, customer, endpoint } = await world(sqlite);
  await gatun.optOut(endpoint('shared', { detail: 'globex complained' }));
  const acme = await customer('acme');
  const { id } = (await acme(SUBSCRIBE, endpoint('shared'))).body;
  expect((await gatun.getSubscription(id)).reason).toContain('globex');
  const { state, reason } = (await acme(`GET /v1/subscriptions/${id}`)).body;
  expect([state, reason]).toEqual(['optedOut', undefined]);
});

test("a test event's idempotency key is shared with nobody", async () => {
  const { gatun, fake, customer, endpoint } = await world(sqlite);
  for (const owner of ['acme', 'globex']) {
    const as = await customer(owner);
    const event = { subscription: (await as(SUBSCRIBE, endpoint(owner))).body.id, payload: 'test' };
    const send = () => as('POST /v1/topics/events/publish', event, { 'idempotency-key': 'order-1' });
    const first = await send();
    expect(first.status).toBe(202);
    expect(await send()).toEqual(first);
    event.payload = 'other';
    const reused = await send();
    expect([reused.status, JSON.stringify(reused.body).includes('pub_')]).toEqual([409, false]);
  }
  await gatun.publish('events', { group: 'acme', payload: 'real', idempotencyKey: 'order-1' });
  await drain(gatun);
  expect(fake.arrivals.map(({ path, body }) => path + body).sort()).toEqual([
    '/acme"real"',
    '/acme"test"',
    '/globex"test"',
  ]);
});

test("a topic's render takes nothing from a customer, and what it leaves out stays out", async () => {
  const render = ({ shown }) => {
    if (!shown) throw new Error('inner failure');
    return shown;
  };
  const { gatun, customer, endpoint, publish } = await world(sqlite, { topics: { events: { render } } });
  const acme = await customer('acme');
  const { id } = (await acme(SUBSCRIBE, endpoint('a'))).body;
  await publish('acme', { shown: 'total', margin: 'inner margin' });
  await publish('acme', {});
  expect(JSON.stringify(await gatun.listMessages())).toContain('inner failure');
  const { items } = (await acme(`GET /v1/messages?subscription=${id}`)).body;
  const views = await Promise.all(items.map((each) => acme(`GET /v1/messages/${each.id}?payload=true`)));
  expect(views.map(({ body }) => body.state)).toEqual(['failed', 'sent']);
  expect(JSON.stringify([items, views])).not.toContain('inner');
  expect((await acme('POST /v1/topics/events/publish', { subscription: id, payload: {} })).status).toBe(403);
});

test('a key does not reach a provider that has stopped being a webhook provider', async () => {
  const { clock, place, customer } = await world(sqlite);
  const on = await serve(await sqlite.open({ clock, providers: { hooks: queue() }, ...place }));
  expect((await (await customer('acme', { on }))(SUBSCRIBE, { provider: 'hooks' })).status).toBe(403);
});

test('a failure of the engine is not described to whoever presents a key', async () => {
  const { gatun, customer } = await world(sqlite);
  const acme = await customer('acme');
  await gatun.close({ timeout: 0 });
  const { status, body } = await acme('GET /v1/subscriptions');
  expect([status, body.detail]).toEqual([503, 'The service cannot answer now. Try again later.']);
});

test("an operator's key sees a reply only as it sees a payload, and never a secret or a header", async () => {
  const { api, endpoint, publish, latest } = await world(sqlite);
  const headers = { 'x-token': 'their-own-token' };
  const { id, secret } = (await api(SUBSCRIBE, endpoint('a', { owner: 'acme', headers }))).body;
  await publish('acme', {});
  const line = `GET /v1/messages/${await latest()}`;
  for (const as of ['read', 'admin'])
    expect(JSON.stringify(await api(line, undefined, { as }))).not.toContain('thanks');
  expect((await api(`${line}?payload=true`, undefined, { as: 'read' })).status).toBe(403);
  expect((await api(`${line}?payload=true`)).body.attempts).toMatchObject([{ reply: 'thanks' }]);
  const shown = JSON.stringify([
    await api('GET /v1/subscriptions?owner=acme&payload=true'),
    await api(`PATCH /v1/subscriptions/${id}?payload=true`, { limit: '5/s' }),
  ]);
  expect(shown).toContain('5/s');
  for (const hidden of [secret, 'their-own-token']) expect(shown).not.toContain(hidden);
  const leaving = endpoint('a', { owner: 'acme' });
  expect((await api('POST /v1/topics/events/unsubscribe', leaving)).body).toEqual({ removed: true });
});
