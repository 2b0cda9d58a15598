import { Misconfigured } from 'gatun';
import { drain, virtualClock } from 'gatun/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { always, many, onlyFor, reached, rig } from '../failures/rig.js';
import { startChild } from '../support/child.js';
import { onEachStore } from '../support/stores.js';

const EVERY_KIND = ['sms', 'mail'].flatMap((provider) =>
  ['urgent', 'bulk'].flatMap((lane) => ['acme', 'other'].map((group) => ({ provider, lane, group }))),
);
const SCOPES = [
  {},
  { provider: 'sms' },
  { lane: 'bulk' },
  { provider: 'sms', lane: 'urgent' },
  { provider: 'sms', group: 'acme' },
];

onEachStore((store) => {
  test('a pause covers ready, delayed, retrying and recovered messages, and outlives every process', async () => {
    const place = store.empty();
    const crashing = await startChild(new URL('hanging-worker.js', import.meta.url), place);
    await crashing.call('called');
    await crashing.kill();
    const clock = virtualClock(Date.now());
    const { gatun, calls, respond, open } = await rig(
      store,
      { api: { respond: onlyFor('retrying', Error) } },
      { ...place, clock },
    );
    await gatun.sendMany('api', [{ to: 'retrying' }, { to: 'delayed', sendAt: clock.now() + 60_000 }]);
    await clock.advance(100);
    await gatun.pause({ provider: 'api', reason: 'Wrong project', author: 'ada' });
    await gatun.send('api', { to: 'ready', lane: 'urgent' });
    await gatun.close();

    respond.api = undefined;
    const restarted = await open();
    await clock.advance('1h');
    expect(calls.api).toHaveLength(1);
    expect(await restarted.status()).toMatchObject({
      holds: [{ kind: 'pause', reason: 'Wrong project', author: 'ada' }],
      providers: { api: { counts: { waiting: 4 } } },
    });
    await restarted.resume({ provider: 'api' });
    await drain(restarted, { within: '1s' });
    expect(reached(calls.api).sort()).toEqual(['delayed', 'ready', 'recovered', 'retrying']);
  });

  test('a pause stops its scope and nothing else', async () => {
    const { gatun, clock, calls } = await rig(store, { sms: {}, mail: {} });
    const takeCalls = () => [...calls.sms.splice(0), ...calls.mail.splice(0)];
    for (const scope of SCOPES) {
      const covered = (message) => Object.entries(scope).every(([key, value]) => message[key] === value);
      expect((await gatun.pause(scope)).scope).toEqual(scope);
      await gatun.sendBatch(EVERY_KIND);
      await clock.advance('1m');
      const held = EVERY_KIND.filter(covered).length;
      expect(takeCalls().map(covered)).toEqual(Array(EVERY_KIND.length - held).fill(false));
      await gatun.resume(scope);
      await drain(gatun, { within: '1s' });
      expect(takeCalls().map(covered)).toEqual(Array(held).fill(true));
    }
  });

  test('a pause reaches, within 250 ms, a worker in another process that has leased ahead', async () => {
    const { gatun, clock, calls, respond, open, counts } = await rig(store, { api: {} });
    const other = await open({ worker: false });
    respond.api = ({ payload }) => payload >= 2000 && clock.sleep(60);
    await gatun.sendMany(
      'api',
      Array.from({ length: 6000 }, (_, payload) => ({ payload })),
    );
    await clock.advance(1);
    expect((await counts('api')).sending).toBeGreaterThan(600);
    await other.pause();
    const pausedAt = clock.now();
    await clock.advance('1m');
    expect(calls.api.at(-1).at - pausedAt).toBeLessThanOrEqual(250);
    expect(await counts('api')).toMatchObject({ sending: 0, waiting: 6000 - calls.api.length });
  });

  test("no probe of an outage gets past a person's hold, and a good probe does not lift it", async () => {
    const { gatun, clock, calls, respond, open } = await rig(store, {
      api: { respond: always(Misconfigured) },
    });
    await gatun.sendMany('api', many(3, 'to', { lane: 'bulk' }));
    await clock.advance(100);
    await gatun.pause({ lane: 'bulk' });
    respond.api = undefined;
    await open();
    await gatun.send('api', { to: 'code', lane: 'urgent' });
    await clock.advance('5m');
    expect(reached(calls.api)).toEqual(['code']);
    expect((await gatun.status()).holds).toMatchObject([{ kind: 'pause' }]);
  });

  test('resume says what it released and what remains, and the history keeps both names', async () => {
    const { gatun, clock, events } = await rig(store, { sms: {}, mail: {} });
    const sms = await gatun.pause({ provider: 'sms', reason: 'Cutover', author: 'ada' });
    expect(await gatun.pause({ provider: 'sms', author: 'ada' })).toEqual(sms);
    const tenant = await gatun.pause({ provider: 'sms', group: 'acme' });
    const bulk = await gatun.pause({ lane: 'bulk' });
    await gatun.pause({ provider: 'mail' });
    await clock.advance('1h');

    const { released, remaining } = await gatun.resume({ provider: 'sms', author: 'bob' });
    expect(released).toEqual([
      { ...sms, releasedBy: 'bob', releasedAt: new Date(clock.now()).toISOString() },
    ]);
    expect(new Set(remaining)).toEqual(new Set([tenant, bulk]));
    expect((await gatun.resume()).released).toEqual([]);
    expect((await gatun.listHolds({ active: false })).items).toEqual(released);
    const page = await gatun.listHolds({ limit: 3 });
    expect((await gatun.listHolds({ cursor: page.next })).items).toEqual(released);
    expect([events.hold.length, events.release]).toEqual([4, [{ type: 'release', hold: released[0] }]]);
  });

  test('a misspelt scope is an error, and holds nothing', async () => {
    const { gatun } = await rig(store, { sms: {} });
    await expect(gatun.pause({ provider: 'smss' })).rejects.toThrow(/no provider "smss"; use sms/);
    await expect(gatun.pause({ provder: 'sms' })).rejects.toThrow(/provder/);
    await expect(gatun.pause({ lane: 'slow' })).rejects.toMatchObject({ field: 'lane' });
    await expect(gatun.pause({ group: 'acme' })).rejects.toMatchObject({ field: 'group' });
    await expect(gatun.pause('sms')).rejects.toMatchObject({ code: 'invalid' });
    await expect(gatun.resume({ id: '7' })).rejects.toMatchObject({ code: 'not_found' });
    expect((await gatun.status()).holds).toEqual([]);
  });

  test('GATUN_DISARM holds bulk once for each label, while codes flow', async () => {
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv('GATUN_DISARM', 'cutover');
    const { gatun, clock, calls, open } = await rig(store, { sms: {} });
    await gatun.sendMany('sms', [
      { to: 'news', lane: 'bulk' },
      { to: 'code', lane: 'urgent' },
    ]);
    await clock.advance('1h');
    expect(reached(calls.sms)).toEqual(['code']);
    expect((await gatun.resume({ lane: 'bulk' })).released).toMatchObject([{ kind: 'disarm' }]);

    await open();
    await drain(gatun, { within: '1s' });
    expect((await gatun.status()).holds).toEqual([]);
    await open({ disarm: 'second cutover' });
    expect((await gatun.status()).holds).toMatchObject([{ scope: { lane: 'bulk' } }]);
  });
});
