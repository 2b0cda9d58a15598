import { batchHandler, handler, queue, topic } from 'gatun';
import { virtualClock } from 'gatun/testing';
import { expect, test } from 'vitest';
import { many } from '../failures/rig.js';
import { onEachStore } from '../support/stores.js';

/** `render` takes `delay(to)` milliseconds. */
async function rendering(store, settings, delay, subscribers = 1) {
  const clock = virtualClock();
  const [calls, renders] = [[], []];
  const render = async (text, { to }) => {
    renders.push(to);
    await clock.sleep(delay(to, renders.length));
    if (to === 'broken') throw new Error('no such person');
    return `${text} ${to}`;
  };
  const note = ({ payload }) => void calls.push({ at: clock.now(), payload });
  const work = settings.size
    ? batchHandler((messages) => messages.map(note), settings)
    : handler(note, settings);
  const gatun = await store.open({
    clock,
    providers: { work, jobs: queue() },
    topics: { news: topic({ render }) },
  });
  await gatun.importSubscribers('news', { provider: 'work', cohort: 'all' }, many(subscribers, 'p'));
  await gatun.startWorker();
  return { gatun, clock, calls, renders };
}

const mostWithin = (calls, length) =>
  Math.max(
    ...calls.map(({ at }) => calls.filter((other) => other.at >= at && other.at < at + length).length),
  );

onEachStore((store) => {
  test.each([{}, { size: 3 }])('an async render makes each payload, with %j', async (settings) => {
    const { gatun, clock, calls } = await rendering(store, settings, () => 30, 2);
    await gatun.subscribe('news', { provider: 'work', to: 'broken' });
    await gatun.subscribe('news', { provider: 'jobs', to: 'q' });
    await gatun.publish('news', { payload: 'hi' });
    await clock.advance('1s');
    expect(calls.map(({ payload }) => payload).sort()).toEqual(['hi p0', 'hi p1']);
    expect((await gatun.listMessages({ state: 'failed' })).items).toMatchObject([
      { to: 'broken', cause: 'rejected', detail: expect.stringContaining('render: no such person') },
    ]);
    const received = gatun.receive('jobs');
    await clock.advance('1s');
    expect(await received).toMatchObject([{ payload: 'hi q' }]);
  });

  test.each([['10/s'], [['10/s', '25/5s']]])(
    'renders of any length keep the limit %j, and each runs once',
    async (limit) => {
      const delay = (_, count) => [5, 1900, 350, 40, 900][count % 5];
      const { gatun, clock, calls, renders } = await rendering(store, { limit }, delay, 40);
      await gatun.publish('news', { payload: 'hi' });
      await clock.advance('20s');
      expect([calls.length, renders.length]).toEqual([40, 40]);
      expect(mostWithin(calls, 1000)).toBeLessThanOrEqual(10);
      if (Array.isArray(limit)) expect(mostWithin(calls, 5000)).toBeLessThanOrEqual(25);
    },
  );

  test('a render that hangs is tried again, and one that outlasts the ttl is not sent', async () => {
    const { gatun, clock, calls } = await rendering(store, { timeout: '5s' }, (_, count) =>
      count === 1 ? 3_600_000 : 2000,
    );
    await gatun.publish('news', { payload: 'first' });
    await clock.advance('30s');
    await gatun.publish('news', { payload: 'second', ttl: '1s' });
    await clock.advance('5s');
    expect(calls.map(({ payload }) => payload)).toEqual(['first p0']);
    expect((await gatun.listMessages()).items.map(({ state }) => state)).toEqual(['expired', 'sent']);
  });

  test('a digest may be async too', async () => {
    const [clock, got] = [virtualClock(), []];
    const work = handler(({ payload }) => void got.push(payload), { digest: async (all) => all.join('+') });
    const gatun = await store.open({ clock, providers: { work } });
    await gatun.sendMany(
      'work',
      [1, 2].map((payload) => ({ to: 'a', payload, digest: { for: '1s' } })),
    );
    await gatun.startWorker();
    await clock.advance('2s');
    expect(got).toEqual(['1+2']);
  });
});
