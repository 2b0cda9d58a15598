import { queue } from 'gatun';
import { virtualClock } from 'gatun/testing';
import { expect, test } from 'vitest';
import { range } from '../support/stage.js';
import { onEachStore } from '../support/stores.js';

onEachStore((store) => {
  async function openTwo() {
    const config = { ...store.empty(), clock: virtualClock(), providers: { jobs: queue() } };
    return [await store.open(config), await store.open(config), config.clock];
  }

  test('another process can use a stored queue at once, and sees a change within a second', async () => {
    const [one, other, clock] = await openTwo();
    await one.putQueue('mail', { visibility: '1h' }, { owner: 'shop' });
    await other.send('mail', { payload: 1 });
    expect((await other.status()).providers.mail).toMatchObject({ type: 'queue', counts: { waiting: 1 } });
    expect(await other.listQueues()).toMatchObject([
      { name: 'mail', options: { visibility: '1h' }, metadata: { owner: 'shop' } },
    ]);

    await one.putQueue('mail', { visibility: '5s' });
    await clock.advance('1s');
    await other.receive('mail');
    await clock.advance('5s');
    expect(await other.receive('mail')).toMatchObject([{ receives: 2 }]);
  });

  test('a running worker tends a queue that another process made', async () => {
    const [one, other, clock] = await openTwo();
    await other.startWorker();
    await one.putQueue('mail');
    const { id } = await one.send('mail', { payload: 1, ttl: '1s' });
    await clock.advance('3s');
    expect((await one.get(id)).state).toBe('expired');
  });

  test('a running worker expires a held publication that nobody pulls', async () => {
    const [gatun, , clock] = await openTwo();
    await gatun.startWorker();
    await gatun.subscribe('orders', { provider: 'jobs' });
    await gatun.pause({ topic: 'orders' });
    const { id } = await gatun.publish('orders', { payload: 1, ttl: '5s' });
    await clock.advance('3s');
    await clock.advance('4s');
    expect((await gatun.getPublication(id)).counts).toMatchObject({ waiting: 0, expired: 1 });
  });

  test('deleting a queue cancels all that is in it and ends its subscriptions', async () => {
    const [one, other] = await openTwo();
    await one.putQueue('mail', { perGroup: { ordered: true } });
    await one.subscribe('orders', { provider: 'mail' });
    const { ids } = await one.sendMany('mail', [{ payload: 1 }, { payload: 2 }]);
    await one.receive('mail');
    const publication = await one.publish('orders', { payload: 3 });

    await other.deleteQueue('mail');
    for (const id of ids) expect((await one.get(id)).state).toBe('cancelled');
    expect((await one.getPublication(publication.id)).counts.cancelled).toBe(1);
    expect((await one.getTopic('orders')).subscribers).toBe(0);
    expect(Object.keys((await one.status()).providers)).toEqual(['jobs']);
    await expect(one.send('mail', { payload: 4 })).rejects.toMatchObject({ field: 'provider' });

    await one.putQueue('mail', { perGroup: { ordered: true } });
    await one.send('mail', { payload: 5 });
    expect(await one.receive('mail', { max: 5 })).toMatchObject([{ payload: 5 }]);
  });

  test('bad options, a configured name and a missing queue are refused', async () => {
    const [gatun] = await openTwo();
    await expect(gatun.putQueue('mail', { limit: 'fast' })).rejects.toMatchObject({ field: 'limit' });
    await expect(gatun.putQueue('mail', { deadLetter: 'none' })).rejects.toMatchObject({
      field: 'deadLetter',
    });
    await expect(gatun.putQueue('jobs')).rejects.toMatchObject({ code: 'conflict' });
    await expect(gatun.deleteQueue('mail')).rejects.toMatchObject({ code: 'not_found' });
    expect(await gatun.listQueues()).toEqual([]);
  });

  test('what a process sends before it hears of a deletion is cancelled, and stays out of a new queue', async () => {
    const [one, other, clock] = await openTwo();
    await one.putQueue('mail');
    // Its first stored queue sets a process watching. Once that first look is over, the next is a second away.
    await clock.settle();
    await other.deleteQueue('mail');
    const pulled = await one.send('mail', { payload: 1 });
    await one.receive('mail');
    const waiting = await one.send('mail', { payload: 2 });
    await one.subscribe('orders', { provider: 'mail' });
    const publication = await one.publish('orders', { payload: 3 });
    await one.close();

    await clock.advance('2s');
    for (const { id } of [pulled, waiting]) expect((await other.get(id)).state).toBe('cancelled');
    expect((await other.getPublication(publication.id)).counts.cancelled).toBe(1);
    expect((await other.getTopic('orders')).subscribers).toBe(0);

    await other.putQueue('mail');
    await other.send('mail', { payload: 4 });
    await clock.advance('2s');
    expect(await other.receive('mail', { max: 5 })).toMatchObject([{ payload: 4 }]);
  });

  test("a config may take a deleted queue's name, while processes with the old config still run", async () => {
    const place = { ...store.empty(), clock: virtualClock() };
    const old = await store.open(place);
    await old.putQueue('mail');
    await old.deleteQueue('mail');
    const gatun = await store.open({ ...place, providers: { mail: queue() } });
    await gatun.send('mail', { payload: 1 });
    await place.clock.advance('2s');
    expect(await gatun.receive('mail')).toMatchObject([{ payload: 1 }]);
  });

  test('a purge cancels messages at every stage, in many batches, and none of another queue', async () => {
    const gatun = await store.open({ clock: virtualClock(), providers: { jobs: queue(), mail: queue() } });
    await gatun.send('mail', { payload: 0 });
    await gatun.sendMany('jobs', [
      { payload: 1 },
      { payload: 2 },
      { payload: 3, sendAt: '2100-01-01T00:00:00Z' },
    ]);
    await gatun.receive('jobs');
    await gatun.sendMany(
      'jobs',
      range(1100).map((n) => ({ payload: n, group: `g${n}` })),
    );
    expect(await gatun.purgeQueue('jobs')).toEqual({ cancelled: 1103 });
    expect(await gatun.countQueue('jobs')).toEqual({ ready: 0, delayed: 0, pulled: 0 });
    expect(await gatun.receive('mail')).toMatchObject([{ payload: 0 }]);
  });

  test('a process that has not heard of a change loses no message to it', async () => {
    const [one, other, clock] = await openTwo();
    await one.putQueue('dead');
    const options = { visibility: 0, maxReceives: 1, deadLetter: 'dead' };
    await one.putQueue('mail', { ...options, defaults: { ttl: '1m' } });
    await clock.settle();
    await other.putQueue('mail', { ...options, defaults: { ttl: '1h' } });
    await other.deleteQueue('dead');
    await other.close();
    await one.send('mail', { payload: 1 });
    for (const receives of [1, 2]) expect(await one.receive('mail')).toMatchObject([{ receives }]);
    await clock.advance('61s');
    expect(await one.receive('mail')).toMatchObject([{ receives: 3 }]);
  });

  test('a new ttl reaches a backlog of several batches, and changes from two processes both hold', async () => {
    const [one, other, clock] = await openTwo();
    await one.putQueue('mail', { defaults: { ttl: '10s' } });
    await one.sendMany(
      'mail',
      range(2500).map((n) => ({ payload: n, group: `g${n % 1200}` })),
    );
    await Promise.all([
      one.changeQueue('mail', ({ options, metadata }) => ({
        options: { ...options, defaults: {} },
        metadata,
      })),
      other.changeQueue('mail', ({ options }) => ({ options, metadata: { owner: 'shop' } })),
    ]);
    expect(await one.getQueue('mail')).toMatchObject({ metadata: { owner: 'shop' } });
    await clock.advance('11s');
    expect(await one.countQueue('mail')).toMatchObject({ ready: 2500 });
  });

  test('another process finishes a redrive whose own has closed', async () => {
    const [one, other, clock] = await openTwo();
    await one.putQueue('dead');
    await other.sendMany(
      'dead',
      range(3).map((payload) => ({ payload })),
    );
    await one.startRedrive('dead', { to: 'jobs', perSecond: 1 });
    await one.close();
    for (const _ of range(3)) await clock.advance('1s');
    expect(await other.listRedrives('dead')).toMatchObject([{ state: 'completed', total: 3, moved: 3 }]);
    expect((await other.receive('jobs', { max: 5 })).map(({ payload }) => payload)).toEqual(range(3));
  });
});
