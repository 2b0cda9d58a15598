import { setTimeout } from 'node:timers/promises';
import { topic, workflow } from 'gatun';
import { drain, fakeHandler } from 'gatun/testing';
import pg from 'pg';
import { expect, onTestFinished, test, vi } from 'vitest';
import { describeWith } from '../support/components.js';
import { numbered, range } from '../support/stage.js';
import { postgres } from '../support/stores.js';
import { begin, ownPool } from './support.js';

async function working() {
  const fake = fakeHandler();
  const gatun = await postgres.open({ providers: { api: fake.provider() } });
  await gatun.startWorker();
  return { gatun, payloads: () => fake.arrivals.map(({ payload }) => payload) };
}

describeWith('postgres', "a send in the caller's transaction", () => {
  test('leaves nothing behind after a rollback, not even its key', async () => {
    const { gatun, payloads } = await working();
    const transaction = await begin();
    const { id } = await gatun.send('api', { payload: 'lost', idempotencyKey: 'k' }, { transaction });
    await gatun.sendMany('api', numbered(3), { transaction });
    await transaction.query('ROLLBACK');
    await gatun.send('api', { payload: 'kept', idempotencyKey: 'k' });
    await drain(gatun);
    expect(payloads()).toEqual(['kept']);
    expect(await gatun.get(id)).toBeUndefined();
  });

  test('goes once after a late commit, and nothing waits for it meanwhile', async () => {
    const { gatun, payloads } = await working();
    const transaction = await begin();
    await gatun.send('api', { payload: 'late', idempotencyKey: 'late' }, { transaction });
    await gatun.sendMany('api', [{ payload: 0, idempotencyKey: 'other' }, { payload: 1 }]);
    await drain(gatun);
    expect(payloads()).toEqual([0, 1]);
    await transaction.query('COMMIT');
    await drain(gatun);
    expect(payloads()).toEqual([0, 1, 'late']);
  });

  test.each(['COMMIT', 'ROLLBACK'])('keeps only the sends with its keys waiting for its %s', async (end) => {
    const gatun = await postgres.open({ providers: { api: fakeHandler().provider() } });
    const transaction = await begin();
    const held = (lane, options) => gatun.send('api', { lane, idempotencyKey: lane }, options);
    const lanes = ['urgent', 'normal'];
    const first = await Promise.all(lanes.map((lane) => held(lane, { transaction })));
    // More than the pool has connections.
    const repeats = lanes.map((lane) => Promise.all(range(6).map(() => held(lane))));
    for (const idempotencyKey of ['beside', 'later', undefined]) {
      await Promise.all(lanes.map((lane) => gatun.send('api', { lane, group: lane, idempotencyKey })));
    }
    const waiting = async () => (await gatun.status()).providers.api.counts.waiting;
    expect(await waiting()).toBe(6);

    await transaction.query(end);
    for (const [index, sent] of (await Promise.all(repeats)).entries()) {
      expect(new Set(sent.map(({ id }) => id)).size).toBe(1);
      expect(sent[0].id === first[index].id).toBe(end === 'COMMIT');
    }
    expect(await waiting()).toBe(8);
  });

  const startRun = (field) => async (gatun, key, options) =>
    (await gatun.startRun('idle', 1, { [field]: key, ...options })).id;

  test.each([
    [
      'publications',
      'idempotencyKey',
      (gatun, idempotencyKey, options) => gatun.publish('news', { payload: 1, idempotencyKey }, options),
    ],
    ['runs', 'idempotencyKey', startRun('idempotencyKey')],
    ['runs', 'singletonKey', startRun('singletonKey')],
  ])('keeps only the %s with its %s waiting', async (_what, _field, make) => {
    const gatun = await postgres.open({
      topics: { news: topic() },
      workflows: { idle: workflow(async () => {}) },
    });
    const transaction = await begin();
    const first = await make(gatun, 'held', { transaction });
    const repeat = make(gatun, 'held');
    await make(gatun, 'beside');
    await make(gatun);
    await transaction.query('COMMIT');
    expect(await repeat).toEqual(first);
  });

  test('keeps only the run that sends with its key waiting', async () => {
    let reachedKey;
    const atKey = new Promise((resolve) => {
      reachedKey = resolve;
    });
    const sender = workflow(async (ctx, idempotencyKey) => {
      const sending = ctx.send('api', { idempotencyKey });
      reachedKey();
      return sending;
    });
    const gatun = await postgres.open({
      providers: { api: fakeHandler().provider() },
      workflows: { sender },
    });
    await gatun.startWorker();
    const transaction = await begin();
    const first = await gatun.send('api', { idempotencyKey: 'held' }, { transaction });
    const waiting = await gatun.startRun('sender', 'held');
    await atKey;
    await (await gatun.startRun('sender', 'beside')).result();
    await transaction.query('COMMIT');
    expect(await waiting.result()).toEqual(first);
  });

  test('does not keep an instance from closing while a send waits for its key', async () => {
    const gatun = await postgres.open({ providers: { api: fakeHandler().provider() } });
    await gatun.send('api', { idempotencyKey: 'held' }, { transaction: await begin() });
    const waiting = expect(gatun.send('api', { idempotencyKey: 'held' })).rejects.toMatchObject({
      code: 'closed',
    });
    await gatun.close();
    await waiting;
  });

  test('that conflicts spoils neither the transaction nor the sends beside it', async () => {
    const { gatun, payloads } = await working();
    await gatun.send('api', { payload: 'first', idempotencyKey: 'taken' });
    const transaction = await begin();
    const results = await Promise.allSettled([
      gatun.send('api', { payload: 'before', idempotencyKey: 'free' }, { transaction }),
      gatun.send('api', { payload: 'clash', idempotencyKey: 'taken' }, { transaction }),
      gatun.send('api', { payload: 'after' }, { transaction }),
    ]);
    expect(results.map(({ reason }) => reason?.code)).toEqual([undefined, 'conflict', undefined]);
    await transaction.query('COMMIT');
    await drain(gatun);
    expect(payloads()).toEqual(['first', 'before', 'after']);
  });

  test('is refused as any other send is when PostgreSQL reports a full disk', async () => {
    const place = postgres.fresh();
    const gatun = await postgres.open({ ...place, providers: { api: fakeHandler().provider() } });
    const transaction = await begin();
    await transaction.query(`
      CREATE FUNCTION ${place.schema}.refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
      CREATE TRIGGER refuse BEFORE INSERT ON ${place.schema}.messages EXECUTE FUNCTION ${place.schema}.refuse();
      COMMIT; BEGIN`);
    for (const options of [{}, { transaction }]) {
      await expect(gatun.send('api', {}, options)).rejects.toMatchObject({ code: 'storage_full' });
    }
  });

  test("lets Gatun close while the caller still has the pool's only connection", async () => {
    const database = ownPool({ max: 1 });
    const providers = { api: fakeHandler().provider() };
    const gatun = await postgres.open({ ...postgres.fresh(), database, providers });
    const transaction = await database.connect();
    onTestFinished(() => transaction.release());
    // A check of the format falls due in real time, and waits for a connection.
    const trueNow = performance.now.bind(performance);
    const later = vi.spyOn(performance, 'now').mockImplementation(() => trueNow() + 60_000);
    onTestFinished(() => later.mockRestore());
    await transaction.query('BEGIN');
    await gatun.send('api', {}, { transaction });
    await transaction.query('COMMIT');
    expect(database.waitingCount).toBe(1);
    expect(await Promise.race([gatun.close(), setTimeout(5000, 'stuck', { ref: false })])).toBeUndefined();
  });

  test("leaves the caller's settings alone", async () => {
    const { gatun } = await working();
    const transaction = await begin();
    const before = await transaction.query('SHOW ALL');
    await gatun.send('api', { idempotencyKey: 'k' }, { transaction });
    expect((await transaction.query('SHOW ALL')).rows).toEqual(before.rows);
  });

  test('is refused if it would commit by itself, never answer, or take no write', async () => {
    const { gatun } = await working();
    const finished = await begin();
    await finished.query('COMMIT');
    const readOnly = await begin();
    await readOnly.query('SET TRANSACTION READ ONLY');
    for (const transaction of [ownPool(), finished, {}, new pg.Client(), readOnly]) {
      await expect(gatun.send('api', {}, { transaction })).rejects.toMatchObject({
        code: 'invalid',
        field: 'transaction',
      });
    }
  });
});
