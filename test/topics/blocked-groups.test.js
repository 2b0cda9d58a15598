import { Suspect, Throttled } from 'gatun';
import { expect, test } from 'vitest';
import { range } from '../support/stage.js';
import { onEachStore } from '../support/stores.js';
import { people, recipients, setUp } from './support.js';

const push = { provider: 'push' };

onEachStore((store) => {
  const subscribeAll = (gatun, rows, group) =>
    Promise.all(rows.map(({ to }) => gatun.subscribe('news', { ...push, to, group })));

  test("a publication's paused group keeps back neither other groups' subscribers nor the next publication", async () => {
    const { gatun, clock, fake } = await setUp(store, { settings: { guard: false, concurrency: 20 } });
    await subscribeAll(gatun, people(290));
    await subscribeAll(gatun, [{ to: 'last' }], 'other');
    await gatun.pause({ ...push, group: 'shop' });
    await gatun.publish('news', { payload: 1, group: 'shop' });
    await clock.advance('1s');
    expect(recipients(fake)).toEqual(['last']);
    await gatun.publish('news', { payload: 2, group: 'other' });
    await clock.advance('1s');
    expect(fake.arrivals).toHaveLength(292);
  });

  test('the canary passes on those who are not paused', async () => {
    const { gatun, clock, fake } = await setUp(store, { settings: { guard: { sample: 10 } } });
    await gatun.pause({ ...push, group: 'shop' });
    await subscribeAll(gatun, people(3, 'free'));
    await subscribeAll(gatun, people(60), 'shop');
    const { id } = await gatun.publish('news', { payload: 1 });
    await clock.advance('1s');
    expect(fake.arrivals).toHaveLength(3);
    await gatun.resume({ ...push, group: 'shop' });
    await clock.advance('1s');
    expect(await gatun.getPublication(id)).toMatchObject({ state: 'finished', counts: { sent: 63 } });
  });

  test('a dead cohort that was all in a paused group is still held once the group is resumed', async () => {
    const { gatun, clock, fake } = await setUp(store, {
      settings: { concurrency: 5, guard: { sample: 10 } },
      respond() {
        throw new Suspect();
      },
    });
    await gatun.importSubscribers('news', push, people(200));
    await gatun.pause({ ...push, group: 'shop' });
    const { id } = await gatun.publish('news', { payload: 1, group: 'shop', ttl: '1m' });
    await clock.advance('1s');
    await gatun.resume({ ...push, group: 'shop' });
    await clock.advance('10s');
    expect((await gatun.getPublication(id)).state).toBe('held');
    expect(fake.arrivals.length).toBeLessThan(20);
    await clock.advance('1m');
    expect((await gatun.status()).holds).toEqual([]);
  });

  test('with more publications under way than a turn looks at, those that are stuck keep none of the rest waiting', async () => {
    const { gatun, clock, fake } = await setUp(store, {
      settings: { guard: { sample: 10 }, concurrency: 50 },
      start: false,
      // The stuck topics' canaries wait for a retry.
      respond({ payload }) {
        if (payload === 'stuck') throw new Throttled('later', { scope: 'message', retryAfter: '1h' });
      },
    });
    for (const n of range(130)) {
      await gatun.importSubscribers(`stuck${n}`, push, people(11));
      await gatun.publish(`stuck${n}`, { payload: 'stuck' });
    }
    await gatun.importSubscribers('news', push, people(300));
    for (const payload of [1, 2]) await gatun.publish('news', { payload });
    await gatun.startWorker();
    await clock.advance('1s');
    const news = fake.arrivals.map(({ payload }) => payload).filter((payload) => payload !== 'stuck');
    expect(news).toEqual([...Array(300).fill(1), ...Array(300).fill(2)]);
  });
});
