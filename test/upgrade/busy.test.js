// The database of an application that was killed with work of every kind under way. busy/fill.js says what is in it.
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ReceiveMessageCommand, SendMessageCommand } from '@aws-sdk/client-sqs';
import * as core from 'gatun';
import * as aws from 'gatun/aws';
import * as testing from 'gatun/testing';
import { expect, test } from 'vitest';
import { query } from '../support/postgres.js';
import { onEachStore } from '../support/stores.js';
import { DATABASES, SCHEMA } from './application.js';
import {
  AUDIENCES,
  application,
  DEDUPED,
  DEDUPED_PUBLICATION,
  DISARM,
  KEYED,
  KEYED_IN_INBOX,
  KEYED_PUBLICATION,
  numbered,
  withSqs,
} from './busy/application.js';
import { everything, readBack } from './busy/read-back.js';
import { killDuringMigration } from './kill-migration.js';

const library = { ...core, ...aws, ...testing };
const SNAPSHOT = join(DATABASES, 'format-1-busy');

const LOAD = {
  sqlite: ({ database }) => copyFileSync(`${SNAPSHOT}.db`, database),
  postgres: ({ database, schema }) =>
    query(database, readFileSync(`${SNAPSHOT}.sql`, 'utf8').replaceAll(SCHEMA, schema)),
};

/** What the release said of the database just before it was killed. */
function readRecord(store) {
  const record = {};
  for (const line of readFileSync(`${SNAPSHOT}.${store}.jsonl`, 'utf8').trim().split('\n')) {
    const [kind, item] = JSON.parse(line);
    record[kind] = [...(record[kind] ?? []), item];
  }
  return record;
}

const where = (items, filter) =>
  items.filter((item) => Object.entries(filter).every(([field, value]) => item[field] === value));
const ids = (items) => items.map(({ id }) => id);
const addresses = (items) => items.map(({ to }) => to);
const sorted = (items) => addresses(items).sort();

onEachStore((store) => {
  const {
    facts: [facts],
    ...before
  } = readRecord(store.name);
  const old = (filter) => where(before.messages, filter);
  // The release named the quota of its group, though that had room for it.
  old({ provider: 'tenants', to: 'initech-1' })[0].waitingFor.reason = 'turn';
  const publication = (topic) => where(before.publications, { topic })[0].id;

  async function load() {
    const place = store.fresh();
    await LOAD[store.name](place);
    return place;
  }

  async function reopen(loaded) {
    const place = loaded ?? (await load());
    const clock = testing.virtualClock(facts.now);
    const { fake, config } = application(library, clock, { upgraded: true });
    const gatun = await store.open({ ...place, ...config, disarm: DISARM });
    const calls = (filter) => where(fake.arrivals, filter);
    return { gatun, clock, fake, calls };
  }

  test('reads back as the release read it', async () => {
    const { gatun } = await reopen();
    // Fields may be added, but none that was there may change.
    expect(await readBack(gatun)).toMatchObject(before);

    const filters = new Map();
    const fieldSets = [
      'provider',
      'lane',
      'group',
      'state',
      'cause',
      'publicationId',
      'provider group state',
    ];
    for (const fields of fieldSets.map((names) => names.split(' '))) {
      for (const message of before.messages.filter((each) => fields.every((field) => field in each))) {
        const filter = Object.fromEntries(fields.map((field) => [field, message[field]]));
        filters.set(JSON.stringify(filter), filter);
      }
    }
    const byAddress = ['retrying-0', 'gone-0', 'held-3', 'leased-1', 'launch-0', 'pulled-0', 'retrying-step'];
    for (const filter of [...filters.values(), ...byAddress.map((to) => ({ to }))]) {
      expect(ids(await everything(gatun.listMessages, filter, 20)), JSON.stringify(filter)).toEqual(
        ids(old(filter)),
      );
    }
  });

  test('reads back the same after a migration that was killed', async () => {
    const place = await load();
    await killDuringMigration(store.name, place);
    const { gatun } = await reopen(place);
    expect(await readBack(gatun)).toMatchObject(before);
  });

  test('remembers its keys', async () => {
    const { gatun } = await reopen();
    for (const message of [KEYED, KEYED_IN_INBOX, DEDUPED]) {
      expect((await gatun.send('api', message)).id).toBe(old({ to: message.to })[0].id);
    }
    await expect(gatun.send('api', { ...KEYED, payload: 'Other' })).rejects.toMatchObject({
      code: 'conflict',
    });
    expect((await gatun.publish('news', KEYED_PUBLICATION)).id).toBe(publication('news'));
    expect((await gatun.publish('offers', DEDUPED_PUBLICATION)).id).toBe(publication('offers'));
    const run = (input) => where(before.runs, { input })[0].id;
    expect((await gatun.startRun('sleeper', 'ada', { group: 'acme', singletonKey: 'ada' })).id).toBe(
      run('ada'),
    );
    expect((await gatun.startRun('sleeper', 'bob', { group: 'globex', idempotencyKey: 'bob' })).id).toBe(
      run('bob'),
    );

    await withSqs(library, gatun, async (sqs, QueueUrl) => {
      // Amazon scopes the id to the queue, so it holds in another group too.
      for (const MessageGroupId of ['acme', 'globex']) {
        const repeat = { QueueUrl, MessageBody: 'Again', MessageGroupId, MessageDeduplicationId: 'order-1' };
        const { MessageId } = await sqs.send(new SendMessageCommand(repeat));
        expect((await gatun.get(MessageId)).id).toBe(facts.fifoId);
      }
      const { Messages } = await sqs.send(new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10 }));
      expect(Messages).toMatchObject([{ Body: 'Order' }]);
      expect((await gatun.get(Messages[0].MessageId)).id).toBe(facts.fifoId);
    });
    expect(ids(await everything(gatun.listMessages))).toEqual(ids(before.messages));
  });

  test('keeps what consumers had, and the dead letters', async () => {
    const { gatun, clock } = await reopen();
    expect(await gatun.countQueue('jobs')).toEqual({ ready: 1, delayed: 0, pulled: 2 });
    expect(await gatun.ack('jobs', [facts.receipt])).toEqual([true]);
    const receive = (name) => gatun.receive(name, { max: 10, visibility: '1h' });
    expect(await receive('jobs')).toMatchObject([{ to: 'ready', receives: 1 }]);
    await clock.advance('1m');
    expect(await receive('jobs')).toMatchObject([
      { to: 'pulled-1', payload: { to: 'pulled-1' }, receives: 2 },
    ]);

    const [{ id }] = old({ provider: 'fragile' });
    expect(await receive('stuck')).toMatchObject([
      { payload: { to: 'poison' }, original: { id, queue: 'fragile' } },
    ]);
    expect(await gatun.replay(id)).toEqual({ replayed: 1 });
    expect(await receive('fragile')).toMatchObject([{ id, receives: 1 }]);
  });

  test('keeps its opt-outs in force, however an address is spelt', async () => {
    const { gatun, clock, calls } = await reopen();
    const mail = (names) => names.map((name) => `${name}@example.com`);
    const reached = (payload) =>
      addresses(calls({ payload }))
        .map((to) => to.toLowerCase())
        .sort();
    const stopped = mail(['ada', 'aDa', 'gone-gus', 'GONE-GUS', 'bad-hal', 'Bad-Hal']);
    await gatun.startWorker({ providers: ['mail'] });
    await clock.advance('15s');
    expect(addresses(calls({}))).toEqual(['Jo@Example.com']);
    expect(await gatun.get(old({ to: 'Ada@Example.com' })[0].id)).toMatchObject({ cause: 'suppressed' });
    expect(await gatun.listMessages({ provider: 'mail', to: 'IVY@example.com' })).toMatchObject({
      items: [{ to: 'Ivy@Example.com' }],
    });

    // This lifts everything but an opt-out.
    await gatun.restore({ provider: 'mail' });
    expect(await everything(gatun.listSuppressions, { provider: 'mail' })).toMatchObject([
      ...Array(3).fill({ kind: 'optOut', topic: 'letters' }),
      ...Array(3).fill({ kind: 'optOut' }),
    ]);
    const everyone = [...stopped, ...mail(['bob'])];
    await gatun.sendMany(
      'mail',
      everyone.map((to) => ({ to, payload: 'Direct', lane: 'urgent' })),
    );
    await gatun.publish('letters', { payload: 'First' });
    await clock.advance('1s');
    expect(reached('Direct')).toEqual(mail(['bob']));
    expect(reached('First')).toEqual(mail(['eve', 'flo']));

    const rows = mail(['ADA', 'BOB', 'CY', 'di', 'EVE', 'kim']).map((to) => ({ to }));
    await gatun.importSubscribers('letters', { provider: 'mail' }, rows);
    expect(await gatun.subscribe('letters', { provider: 'mail', to: 'DI@example.com' })).toMatchObject({
      optedOut: true,
    });
    await gatun.publish('letters', { payload: 'Second' });
    await clock.advance('1s');
    expect(reached('Second')).toEqual(mail(['eve', 'flo', 'kim']));
  });

  test('finishes what is not held: once each, on time, in order and within the quota that is left', async () => {
    const { gatun, clock, fake, calls } = await reopen();
    const worker = await gatun.startWorker();
    await clock.advance('3m');

    expect(sorted(calls({ provider: 'api' }))).toEqual(
      [
        ...['retrying-0', 'throttled-message', 'throttled-group', 'behind-rest', 'keyed-in-inbox'],
        ...['retrying-call', 'leased-call', 'queued-call', 'after-sleep-ada', 'after-sleep-bob'],
        ...numbered('delayed', 4),
        ...numbered('leased', 3),
      ].sort(),
    );
    for (const provider of ['paced', 'resting', 'ordered', 'locked', 'hooks', 'push']) {
      const unfinished = old({ provider }).filter(({ state }) => state !== 'sent');
      expect(ids(calls({ provider })), provider).toEqual(expect.arrayContaining(ids(unfinished)));
      if (provider !== 'push') expect(calls({ provider }), provider).toHaveLength(unfinished.length);
    }
    for (const topic of ['digest', 'launch']) {
      const earlier = old({ publicationId: publication(topic), state: 'sent' });
      const later = calls({ provider: 'push' }).filter(({ to }) => to.startsWith(topic));
      expect(sorted([...earlier, ...later])).toEqual(AUDIENCES[topic].toSorted());
      expect(await gatun.getPublication(publication(topic))).toMatchObject({
        state: 'finished',
        counts: { sent: AUDIENCES[topic].length, waiting: 0 },
      });
    }
    for (const provider of ['guarded', 'reopened', 'devices']) expect(calls({ provider })).toEqual([]);
    expect(await gatun.get(old({ to: 'expiring' })[0].id)).toMatchObject({ state: 'expired' });

    for (const call of fake.arrivals) {
      const [message] = old({ id: call.id, provider: call.provider });
      if (!message) continue;
      const { to, group, lane, payload, dueAt, attempts, waitingFor } = message;
      expect({ ...call }).toMatchObject({ to, group, lane, payload });
      expect(call.at, to).toBeGreaterThanOrEqual(Date.parse(dueAt));
      // Rests and backoffs last 2 min, less jitter, and began 8 s before the kill.
      if (['backoff', 'throttled'].includes(waitingFor?.reason))
        expect(call.at - facts.now, to).toBeGreaterThan(85_000);
      if (to === 'retrying-head') expect(call.attempt).toBe(attempts.length + 1);
    }
    expect(calls({ provider: 'hooks' })[0].at).toBeGreaterThanOrEqual(
      Date.parse(where(before.providers, { name: 'hooks' })[0].groupsDown.groups[0].nextProbeAt),
    );

    const order = (provider, group) => addresses(calls({ provider, group }));
    expect(order('ordered', 'acme')).toEqual(['retrying-head', 'third', 'fourth', 'fifth', 'sixth']);
    expect(order('ordered', 'globex')).toEqual(['leased-head', 'second', 'third']);
    expect(order('paced', 'acme')).toEqual(numbered('acme', 7).slice(1));
    expect(order('paced', 'globex')).toEqual(numbered('globex', 3));
    expect(fake.busiest('10s', ({ provider }) => provider === 'paced')).toBe(1);

    expect(addresses(calls({ provider: 'sms' }))).toEqual(['unreachable']);
    expect(calls({ provider: 'voice' })).toMatchObject([
      { id: old({ to: 'unreachable' })[0].id, to: 'landline' },
      { id: old({ provider: 'sms', to: 'retrying-0' })[0].id, to: 'late' },
      { id: old({ to: 'retrying-step' })[0].id, payload: 'Speech' },
    ]);

    const runs = await Promise.all(ids(before.runs).map((id) => gatun.getRun(id)));
    expect(
      Object.fromEntries(runs.map(({ input = 'none', state, output }) => [input, output ?? state])),
    ).toEqual({
      ada: [{ answer: 'before-sleep-ada' }, { answer: 'after-sleep-ada' }],
      bob: [{ answer: 'before-sleep-bob' }, { answer: 'after-sleep-bob' }],
      'retrying-call': { answer: 'retrying-call' },
      'leased-call': { answer: 'leased-call' },
      'queued-call': { answer: 'queued-call' },
      'held-call': 'running',
      none: 'announced',
    });
    expect(ids(await everything(gatun.listPublications))).toEqual(ids(before.publications));

    expect(calls({ provider: 'metered' })).toHaveLength(2);
    expect(sorted(calls({ provider: 'tenants' }))).toEqual(['acme-0', 'initech-0', 'initech-1']);
    await worker.stop();
    clock.stall('1h');
    await gatun.sendMany('tenants', [{ to: 'over-its-own-limit', group: 'globex' }]);
    await gatun.startWorker({ providers: ['metered', 'tenants'] });
    await clock.advance('5s');
    for (const provider of ['metered', 'tenants']) {
      expect(ids(calls({ provider })).sort()).toEqual(ids(old({ provider, state: 'waiting' })).sort());
    }
  });

  test('resumes its holds and replays its failures', async () => {
    const { gatun, clock, fake, calls } = await reopen();
    await gatun.startWorker({ providers: ['api', 'reopened', 'guarded', 'devices', 'locked'] });
    await clock.advance('15s');

    /** The addresses that one provider is called with after `act`. No other work of theirs is due meanwhile. */
    async function callsAfter(provider, act) {
      const known = calls({ provider }).length;
      await act();
      await clock.advance('2s');
      return addresses(calls({ provider }).slice(known));
    }
    const resume =
      (scope, replayed = 0) =>
      async () =>
        expect(await gatun.resume(scope)).toMatchObject({ released: [{}], replayed });
    const send = (provider, to) => () => gatun.send(provider, { to, group: 'hooli' });

    const held = await callsAfter('api', resume({ provider: 'api', group: 'initech' }));
    expect(held.filter((to) => to !== 'held-call')).toEqual([
      'held-0',
      'held-1',
      'held-2',
      'expiring',
      'held-3',
    ]);
    expect(held).toHaveLength(6);
    expect(await gatun.getRun(where(before.runs, { input: 'held-call' })[0].id)).toMatchObject({
      state: 'completed',
    });
    expect(await callsAfter('api', resume({ topic: 'offers' }))).toEqual(AUDIENCES.offers);
    expect(await callsAfter('api', resume({ publication: publication('news') }))).toEqual(AUDIENCES.news);
    expect(await callsAfter('api', resume({ lane: 'bulk' }))).toEqual(numbered('bulk', 2));
    await resume({ schedule: 'report' })();

    // A guard that has reopened lets a new batch through.
    const batch = (provider) => () => gatun.sendMany(provider, [{ to: 'new-0' }, { to: 'new-1' }]);
    expect(await callsAfter('reopened', batch('reopened'))).toEqual(['new-0', 'new-1']);
    const afterGuard = async (provider) => (await callsAfter(provider, resume({ provider }, 10))).sort();
    expect(await afterGuard('reopened')).toEqual(numbered('rejected', 14).sort());
    expect(await afterGuard('guarded')).toEqual(numbered('bad', 14).sort());
    expect(await afterGuard('devices')).toEqual(AUDIENCES.everyone.toSorted());
    expect(await gatun.getPublication(publication('everyone'))).toMatchObject({
      state: 'finished',
      counts: { sent: 16, failed: 0 },
    });
    expect((await gatun.status()).holds).toEqual([]);

    expect(await callsAfter('api', send('api', 'gone-0'))).toEqual([]);
    expect(await callsAfter('api', send('api', 'bad-0'))).toEqual([]);
    const [rejected] = old({ provider: 'api', to: 'rejected-0' });
    expect(await callsAfter('api', () => gatun.replay(rejected.id))).toEqual(['rejected-0']);
    expect(await gatun.get(rejected.id)).toMatchObject({
      state: 'sent',
      payload: rejected.payload,
      attempts: [...rejected.attempts, { verdict: 'sent' }],
    });
    expect(await callsAfter('api', () => gatun.replay({ provider: 'api', cause: 'rejected' }))).toEqual([
      'rejected-1',
    ]);
    const suspects = { provider: 'api', group: 'acme', cause: 'suspect' };
    expect(await callsAfter('api', () => gatun.replay(suspects))).toEqual(['bad-0']);

    await clock.advance('20s');
    expect(calls({ to: 'report' })).toHaveLength(1);
    const delivered = ids(where(fake.arrivals, { verdict: 'sent' }));
    expect(new Set(delivered).size).toBe(delivered.length);
  });
});
