import { Gone, handler, Retry, topic } from 'gatun';
import { drain, fakeHandler, virtualClock } from 'gatun/testing';
import { expect, test } from 'vitest';
import { onEachStore } from '../support/stores.js';
import { people, recipients, setUp } from './support.js';

onEachStore((store) => {
  test('one publish reaches each service through its own backlog, filter and retries', async () => {
    let shippingIsUp = false;
    const { gatun, clock, fake } = await setUp(store, {
      settings: { isolated: true },
      respond({ to }) {
        if (to === 'shipping' && !shippingIsUp) throw new Retry('Down.');
      },
    });
    await gatun.subscribe('orders', { provider: 'push', to: 'inventory', group: 'inventory' });
    await gatun.subscribe('orders', { provider: 'push', to: 'shipping', group: 'shipping' });
    await gatun.subscribe('orders', {
      provider: 'push',
      to: 'analytics',
      filter: { total: [{ numeric: ['>', 100] }] },
    });
    const { id } = await gatun.publish('orders', { payload: 'small', attributes: { total: 40 } });
    await gatun.publish('orders', { payload: 'large', attributes: { total: 140 } });
    await clock.advance('10s');

    const got = (to) =>
      fake.arrivals.filter((each) => each.to === to && each.verdict === 'sent').map(({ payload }) => payload);
    expect([got('inventory'), got('analytics'), got('shipping')]).toEqual([
      ['small', 'large'],
      ['large'],
      [],
    ]);
    expect(await gatun.getPublication(id)).toMatchObject({
      state: 'sending',
      size: 3,
      counts: { sent: 1, skipped: 1, waiting: 1 },
    });
    shippingIsUp = true;
    await drain(gatun);
    expect(got('shipping').sort()).toEqual(['large', 'small']);
    expect(await gatun.getPublication(id)).toMatchObject({
      state: 'finished',
      counts: { sent: 2, skipped: 1, waiting: 0 },
    });
  });

  test('a publication reaches those subscribed when it was published, less those who leave first', async () => {
    const { gatun, clock, fake } = await setUp(store, { settings: { limit: '2000/s', guard: false } });
    await gatun.importSubscribers('news', { provider: 'push' }, people(400));
    const { id } = await gatun.publish('news', { payload: 'hello' });
    await clock.advance('5ms');
    await gatun.subscribe('news', { provider: 'push', to: 'late' });
    // The first has a message already, and the second not yet.
    await gatun.unsubscribe('news', { provider: 'push', to: 'user100' });
    await gatun.unsubscribe('news', { provider: 'push', to: 'user399' });
    await clock.advance('50ms');
    const { estimatedFinishAt } = await gatun.getPublication(id);
    await drain(gatun);

    expect(recipients(fake)).toEqual(people(399).flatMap(({ to }) => (to === 'user100' ? [] : to)));
    expect(Math.abs(Date.parse(estimatedFinishAt) - fake.arrivals.at(-1).at)).toBeLessThan(30);
    expect((await gatun.getPublication(id)).counts).toMatchObject({
      sent: 398,
      cancelled: 1,
      skipped: 1,
      waiting: 0,
    });
    expect((await gatun.listMessages({ publicationId: id, to: 'user7' })).items).toMatchObject([
      { state: 'sent' },
    ]);
    expect(await gatun.get(fake.arrivals[0].id)).toMatchObject({
      publicationId: id,
      payload: 'hello',
      to: 'user0',
    });
  });

  test('each subscriber gets publications in order, while direct sends take turns with them', async () => {
    const { gatun, fake } = await setUp(store, { settings: { limit: '1000/s' } });
    await gatun.importSubscribers('news', { provider: 'push' }, people(140));
    for (const payload of [1, 2, 3]) await gatun.publish('news', { payload });
    await gatun.send('push', { to: 'direct', payload: 0 });
    await drain(gatun);

    for (const { to } of people(140)) {
      expect(fake.arrivals.filter((arrival) => arrival.to === to).map(({ payload }) => payload)).toEqual([
        1, 2, 3,
      ]);
    }
    expect(recipients(fake).indexOf('direct')).toBeLessThan(40);
  });

  test('one publication can be paused and resumed while the next goes by', async () => {
    const { gatun, clock, fake } = await setUp(store, { settings: { limit: '4000/s' } });
    await gatun.importSubscribers('news', { provider: 'push' }, people(400));
    const { id } = await gatun.publish('news', { payload: 'first' });
    await gatun.publish('news', { payload: 'second' });
    await clock.advance('15ms');
    await gatun.pause({ publication: id, reason: 'A typo.' });
    const count = (payload) => fake.arrivals.filter((arrival) => arrival.payload === payload).length;
    const before = count('first');
    await clock.advance('10s');
    expect([count('first'), count('second')]).toEqual([before, 400]);
    expect((await gatun.getPublication(id)).state).toBe('held');

    await gatun.resume({ publication: id });
    await drain(gatun);
    expect(count('first')).toBe(400);
  });

  test('a large publication expands only as needed, lets an urgent send by, and stops when cancelled', async () => {
    const { gatun, clock, fake } = await setUp(store, { settings: { limit: '1000/s' } });
    await gatun.importSubscribers('news', { provider: 'push' }, people(2000));
    const { id } = await gatun.publish('news', { payload: 'x'.repeat(10_000), lane: 'bulk' });
    await clock.advance('200ms');
    const sentAt = clock.now();
    await gatun.send('push', { to: 'code', lane: 'urgent' });
    await clock.advance('50ms');
    expect(fake.arrivals.find(({ to }) => to === 'code').at - sentAt).toBeLessThan(25);
    expect((await gatun.listMessages({ state: 'waiting', limit: 1000 })).items.length).toBeLessThan(300);

    await gatun.cancelPublication(id);
    await clock.advance('250ms');
    const sent = fake.arrivals.length - 1;
    await drain(gatun);
    expect(fake.arrivals.length - 1).toBe(sent);
    expect(await gatun.getPublication(id)).toMatchObject({
      state: 'cancelled',
      counts: { sent, cancelled: 2000 - sent },
    });
    expect((await gatun.status()).providers.push.counts).toMatchObject({
      waiting: 0,
      cancelled: 2000 - sent,
    });
  });

  test('a blocked group does not stop the expansion, and a subscription can have its own rate and retries', async () => {
    const { gatun, clock, fake } = await setUp(store, {
      respond({ to }) {
        if (to === 'fragile') throw new Retry();
      },
    });
    await gatun.subscribe('news', { provider: 'push', to: 'slow', limit: '1/s' });
    await gatun.subscribe('news', {
      provider: 'push',
      to: 'fragile',
      retry: { attempts: 2, minDelay: '100ms' },
    });
    await gatun.subscribe('news', { provider: 'push', to: 'quick' });
    await Promise.all([1, 2, 3, 4, 5].map((payload) => gatun.publish('news', { payload })));
    await clock.advance('500ms');
    const calls = (to) => recipients(fake).filter((each) => each === to).length;
    expect([calls('slow'), calls('quick')]).toEqual([1, 5]);
    await drain(gatun);
    expect([calls('slow'), calls('fragile')]).toEqual([5, 10]);
    expect(fake.busiest('1s', ({ to }) => to === 'slow')).toBe(1);
  });

  test('each provider can get its own payload, rendered for each subscriber', async () => {
    const clock = virtualClock();
    const fake = fakeHandler({ clock });
    const render = (text, { data }) => `${data.name.toUpperCase()}: ${text}`;
    const gatun = await store.open({
      clock,
      providers: { sms: fake.provider(), mail: fake.provider() },
      topics: { news: topic({ render }) },
    });
    await gatun.subscribe('news', { provider: 'sms', to: 'ada', data: { name: 'Ada' } });
    await gatun.subscribe('news', { provider: 'mail', to: 'bo', data: { name: 'Bo' } });
    await gatun.subscribe('news', { provider: 'mail', to: 'nameless', data: {} });
    await gatun.publish('news', { payload: 'short', payloads: { mail: 'long' } });
    await gatun.startWorker();
    await drain(gatun);
    expect(fake.arrivals.map(({ payload }) => payload).sort()).toEqual(['ADA: short', 'BO: long']);
    expect((await gatun.listMessages({ state: 'failed' })).items).toMatchObject([
      { to: 'nameless', cause: 'rejected' },
    ]);
  });

  test('three replicas that subscribe the same service at boot get it each event once', async () => {
    const place = store.fresh();
    const fake = fakeHandler();
    const replicas = await Promise.all(
      [1, 2, 3].map(() => store.open({ ...place, providers: { push: fake.provider() } })),
    );
    const subscribed = await Promise.all(
      replicas.map((each) => each.subscribe('orders', { provider: 'push', to: 'shipping' })),
    );
    expect(new Set(subscribed.map(({ id }) => id)).size).toBe(1);
    await Promise.all(replicas.map((each) => each.startWorker()));
    const published = await Promise.all(
      replicas.map((each) => each.publish('orders', { payload: 1, idempotencyKey: 'order-1' })),
    );
    expect(new Set(published.map(({ id }) => id)).size).toBe(1);
    await drain(replicas[0]);
    expect(recipients(fake)).toEqual(['shipping']);
  });

  test('a gone address is unsubscribed with one event, and comes back when it is restored', async () => {
    let gone = true;
    const { gatun, fake } = await setUp(store, {
      respond({ to }) {
        if (to === 'old' && gone) throw new Gone('Unregistered.');
      },
    });
    await gatun.subscribe('gatun.events', {
      provider: 'push',
      to: 'cleaner',
      filter: { type: ['suppression'] },
    });
    await gatun.subscribe('news', { provider: 'push', to: 'old' });
    for (const payload of [1, 2]) {
      await gatun.publish('news', { payload });
      await drain(gatun);
    }
    expect(recipients(fake)).toEqual(['old', 'cleaner']);
    expect(fake.arrivals[1].payload).toMatchObject({
      type: 'suppression',
      provider: 'push',
      to: 'old',
      kind: 'gone',
    });
    expect((await gatun.getTopic('news')).subscribers).toBe(0);

    gone = false;
    await gatun.restore({ provider: 'push', to: 'old' });
    await gatun.publish('news', { payload: 3 });
    await drain(gatun);
    expect(fake.arrivals.at(-1)).toMatchObject({ to: 'old', payload: 3, verdict: 'sent' });
  });

  test('bad input is refused when it is given', async () => {
    const gatun = await store.open({ providers: { push: handler(() => {}) }, topics: { empty: topic() } });
    await expect(gatun.publish('missing', { payload: 1 })).rejects.toMatchObject({ code: 'not_found' });
    await expect(gatun.pause({ topic: 'missing' })).rejects.toMatchObject({ code: 'not_found' });
    const subscribe = (more) => gatun.subscribe('empty', { provider: 'push', ...more });
    await expect(subscribe({ filter: { total: 5 } })).rejects.toMatchObject({
      code: 'invalid',
      field: 'filter',
    });
    await expect(subscribe({ retry: { minDelay: '1h', maxDelay: '1s' } })).rejects.toMatchObject({
      field: 'retry.minDelay',
    });
    const { id } = await gatun.publish('empty', { payload: 1 });
    expect(await gatun.getPublication(id)).toMatchObject({ state: 'finished', size: 0 });
  });

  test('a finished publication is pruned with its messages, and a deleted topic takes its subscriptions', async () => {
    const { gatun, clock } = await setUp(store);
    const subscription = await gatun.subscribe('news', { provider: 'push', to: 'ada', secret: 'hidden' });
    expect(JSON.stringify(await gatun.getSubscription(subscription.id))).not.toContain('hidden');
    const { id } = await gatun.publish('news', { payload: 1 });
    await clock.advance('6d');
    expect((await gatun.listPublications()).items).toMatchObject([{ id }]);
    await clock.advance('2d');
    expect((await gatun.listPublications()).items).toEqual([]);

    await gatun.deleteTopic('news');
    expect(await gatun.getSubscription(subscription.id)).toBeUndefined();
    expect((await gatun.listTopics()).items).toEqual([]);
  });
});
