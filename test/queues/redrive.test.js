import { queue } from 'gatun';
import { virtualClock } from 'gatun/testing';
import { expect, test } from 'vitest';
import { range } from '../support/stage.js';
import { onEachStore } from '../support/stores.js';

const payloads = (messages) => messages.map(({ payload }) => payload);

onEachStore((store) => {
  async function open() {
    const failsAtOnce = { visibility: 0, maxReceives: 1, deadLetter: 'stuck' };
    const clock = virtualClock();
    const gatun = await store.open({ clock, providers: { jobs: queue(failsAtOnce), stuck: queue() } });
    await gatun.putQueue('mail', { ...failsAtOnce, defaults: { ttl: '1h' } });
    async function failAll(name) {
      while ((await gatun.receive(name, { max: 1000 })).length > 0);
    }
    return { gatun, clock, failAll };
  }

  test('dead letters go back to where each failed, and what has nowhere to go stays', async () => {
    const { gatun, clock, failAll } = await open();
    await gatun.putQueue('gone', { visibility: 0, maxReceives: 1, deadLetter: 'stuck' });
    await gatun.subscribe('orders', { provider: 'mail' });
    const publication = await gatun.publish('orders', { payload: 'mail' });
    await gatun.send('stuck', { payload: 'received' });
    await gatun.receive('stuck', { visibility: '1d' });
    await gatun.send('jobs', { payload: 'job', lane: 'urgent', group: 'a', options: { n: 1 } });
    await gatun.send('gone', { payload: 'orphan' });
    for (const name of ['jobs', 'mail', 'gone']) await failAll(name);
    await gatun.deleteQueue('gone');
    await clock.advance('50m');
    await gatun.send('stuck', { payload: 'direct' });

    expect(await gatun.redrive('stuck')).toEqual({ moved: 2, left: 2 });
    const [job] = await gatun.receive('jobs', { visibility: '1d' });
    expect(job).toMatchObject({ payload: 'job', lane: 'urgent', group: 'a', options: { n: 1 }, receives: 1 });
    expect(job.original).toBeUndefined();
    const { items } = await gatun.listMessages({ provider: 'stuck', group: 'a' });
    expect((await gatun.get(items[0].id)).detail).toBe(`Moved to jobs as ${job.id}.`);
    await clock.advance('50m');
    const [mail] = await gatun.receive('mail', { visibility: '1d' });
    expect(mail).toMatchObject({ payload: 'mail', publication: { id: publication.id } });

    expect(await gatun.redrive('stuck', { to: 'jobs' })).toEqual({ moved: 2, left: 0 });
    expect(payloads(await gatun.receive('jobs', { max: 5 }))).toEqual(['orphan', 'direct']);
    await expect(gatun.redrive('stuck', { to: 'stuck' })).rejects.toMatchObject({ field: 'to' });
    await expect(gatun.redrive('stuck', { to: 'gone' })).rejects.toMatchObject({ code: 'not_found' });
  });

  test('a backlog of several batches keeps its order, past messages that stay', async () => {
    const { gatun, failAll } = await open();
    const numbers = range(1500);
    const send = (name) =>
      gatun.sendMany(
        name,
        numbers.map((payload) => ({ payload })),
      );
    await send('stuck');
    await send('jobs');
    await failAll('jobs');
    expect(await gatun.redrive('stuck')).toEqual({ moved: 1500, left: 1500 });
    const take = () => gatun.receive('jobs', { max: 1000, visibility: '1h' });
    expect(payloads([...(await take()), ...(await take())])).toEqual(numbers);
    expect(await gatun.countQueue('stuck')).toMatchObject({ ready: 1500 });
  });

  test('what has gone back is not replayed too, and an ordered group waits for its consumer', async () => {
    const { gatun, failAll } = await open();
    await gatun.putQueue('dead', { perGroup: { ordered: true } });
    await gatun.putQueue('fifo', {
      visibility: 0,
      maxReceives: 1,
      deadLetter: 'dead',
      perGroup: { ordered: true },
    });
    const { ids } = await gatun.sendMany(
      'fifo',
      range(3).map((payload) => ({ payload, group: 'a' })),
    );
    await failAll('fifo');
    const [looked] = await gatun.receive('dead');
    expect(await gatun.redrive('dead')).toEqual({ moved: 0, left: 2 });
    await gatun.extend('dead', [looked.receipt], 0);
    expect(await gatun.redrive('dead')).toEqual({ moved: 3, left: 0 });

    expect(await gatun.replay({ provider: 'fifo' })).toEqual({ replayed: 0 });
    const back = await gatun.receive('fifo', { max: 10, runs: true, visibility: '1d' });
    expect(payloads(back)).toEqual([0, 1, 2]);
    expect((await gatun.get(ids[0])).detail).toContain(`moved back as ${back[0].id}`);
  });

  test('a redrive in the background waits for a process that has its destination in the config', async () => {
    const shared = { ...store.empty(), clock: virtualClock() };
    const withJobs = () => store.open({ ...shared, providers: { jobs: queue() } });
    const first = await withJobs();
    await first.putQueue('stuck');
    const without = await store.open(shared);
    for (const payload of range(3)) await first.send('stuck', { payload });
    await first.startRedrive('stuck', { to: 'jobs', perSecond: 1 });
    await first.close();
    await shared.clock.advance('2s');
    const next = await withJobs();
    await shared.clock.advance('3s');
    expect(await without.listRedrives('stuck')).toMatchObject([{ state: 'completed', moved: 3 }]);
    expect(payloads(await next.receive('jobs', { max: 5 }))).toEqual(range(3));
  });
});
