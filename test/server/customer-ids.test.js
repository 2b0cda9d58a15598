import { queue } from 'gatun';
import { drain } from 'gatun/testing';
import { expect, test } from 'vitest';
import { range } from '../support/stage.js';
import { onEachStore } from '../support/stores.js';
import { SUBSCRIBE, world } from './customer-world.js';

const OPAQUE = /^(msg|sub)_[\da-f]{32}$/;
const NUMBERED = /^(msg|sub)_[\da-z]{9,12}$/;
const TEST_EVENT = 'POST /v1/topics/events/publish';

onEachStore((store) => {
  test('an owned subscription and its delivery have one id everywhere, which every method takes', async () => {
    const { gatun, api, fake, clock, place, customer, endpoint, publish } = await world(store);
    const acme = await customer('acme');
    const heard = [];
    for (const type of ['failure', 'suppression', 'receipt']) gatun.on(type, (event) => heard.push(event));
    await gatun.subscribe('gatun.events', { provider: 'inner-queue' });
    const settings = endpoint('gone', { owner: 'acme', deadLetter: 'inner-queue' });
    const { id: subscription } = await gatun.subscribe('events', settings);
    expect((await acme(SUBSCRIBE, endpoint('gone'))).body.id).toBe(subscription);
    await publish('acme', 1);

    const id = fake.arrivals[0].headers['webhook-id'];
    for (const each of [id, subscription]) expect(each).toMatch(OPAQUE);
    await gatun.addReceipt(id, { status: 'seen' });
    const other = await store.open({ ...place, clock });
    for (const message of [
      await gatun.get(id),
      await other.get(id),
      (await gatun.listMessages({ group: 'acme', provider: 'hooks' })).items[0],
      (await api(`GET /v1/messages/${id}`)).body,
      (await acme(`GET /v1/messages/${id}`)).body,
    ])
      expect(message).toMatchObject({ id, subscription, state: 'failed' });
    expect((await gatun.listSuppressions()).items).toMatchObject([{ subscription }]);
    expect(await gatun.getSubscription(subscription)).toMatchObject({ id: subscription, state: 'gone' });
    expect(heard.map((event) => event.id ?? event.subscription).sort()).toEqual([id, id, subscription]);
    const queued = await gatun.receive('inner-queue', { max: 10 });
    expect(queued.filter(({ original }) => original)).toMatchObject([
      { original: { id }, subscription: { id: subscription } },
    ]);
    expect(queued.filter(({ original }) => !original).map(({ payload }) => payload)).toEqual(heard);

    await publish('acme', 'missed');
    await gatun.updateSubscription(subscription, { to: endpoint('mended').to });
    expect((await gatun.listSuppressions()).items).toEqual([]);
    expect(await gatun.replay(id)).toEqual({ replayed: 1 });
    expect(await gatun.replay({ subscription, since: 0 })).toEqual({ replayed: 1 });
    await clock.advance('1s');
    const [, replayed, missed] = fake.arrivals.map(({ headers }) => headers['webhook-id']);
    expect(replayed).toBe(id);
    expect(missed).toMatch(OPAQUE);

    await gatun.pause({ provider: 'hooks', reason: 'To cancel.' });
    const resent = await gatun.resend(id);
    expect(resent.id).toMatch(OPAQUE);
    expect(await gatun.cancel(resent.id)).toEqual({ cancelled: 1 });
    expect(await gatun.get(resent.id)).toMatchObject({ ...resent, resendOf: id, state: 'cancelled' });
    expect(await gatun.unsubscribe('events', subscription)).toEqual({ removed: true });

    await gatun.resume({ provider: 'hooks' });
    await clock.advance('40d');
    await expect(gatun.resend(resent.id)).rejects.toThrow(`There is no message "${resent.id}"`);
  });

  test("a feed gives opaque ids to an owner's deliveries, and to no others in the same group", async () => {
    const gatun = await store.open({ providers: { inbox: queue() } });
    const subscribe = (n) =>
      gatun.subscribe('events', { provider: 'inbox', to: `${n}`, [n % 2 ? 'owner' : 'group']: 'acme' });
    const ids = (await Promise.all(range(300).map(subscribe))).map(({ id }) => id);
    await gatun.publish('events', { group: 'acme', payload: 1 });
    const all = [];
    while (all.length < ids.length) all.push(...(await gatun.receive('inbox', { max: 300, wait: '1s' })));
    for (const { id, to, subscription } of all) {
      expect(subscription.id).toBe(ids[to]);
      for (const each of [id, subscription.id]) expect(each).toMatch(to % 2 ? OPAQUE : NUMBERED);
    }
    const receipts = all.map(({ receipt }) => receipt);
    expect(await gatun.ack('inbox', receipts)).not.toContain(false);
    const { items } = await gatun.listMessages({ state: 'sent', limit: 300 });
    expect(items.map(({ id }) => id).sort()).toEqual(all.map(({ id }) => id).sort());
  });

  test("others' traffic changes nothing that a customer receives, and numbers are not taken", async () => {
    const { gatun, fake, customer, endpoint, publish } = await world(store);
    const tokens = new Set();

    /** All that a new customer receives, with each opaque token as the order of its first appearance. */
    async function visit(owner, betweenRequests) {
      const [as, received] = [await customer(owner), []];
      async function ask(line, body) {
        await betweenRequests();
        const reply = await as(line, body);
        await drain(gatun);
        received.push(reply);
        return reply.body;
      }
      const { id: subscription } = await ask(SUBSCRIBE, endpoint('broken'));
      await ask(SUBSCRIBE, endpoint('second'));
      const { id } = await ask(TEST_EVENT, { subscription, payload: 1 });
      expect(fake.arrivals.at(-1).headers['webhook-id']).toBe(id);
      await ask(`POST /v1/messages/${id}/resend`);
      await ask(`GET /v1/messages/${id}?payload=true`);
      for (const list of [`messages?subscription=${subscription}&limit=1`, 'subscriptions?limit=1']) {
        const first = await ask(`GET /v1/${list}`);
        const second = await ask(`GET /v1/${list}&cursor=${first.next}`);
        expect(second).toEqual({ items: [expect.anything()] });
        expect(second.items[0].id).not.toBe(first.items[0].id);
        expect(await ask(`GET /v1/${list}&cursor=1`)).toMatchObject({ field: 'cursor' });
      }
      const own = [];
      const text = JSON.stringify(received)
        .replace(/\b[a-z]{3}_[\da-f]{32}\b/g, (token) => {
          if (!own.includes(token)) own.push(token);
          return own.indexOf(token);
        })
        .replace(/whsec_[^"]+|\d{4}-[\d-]+T[^"]+|(?<="duration":)[\d.]+/g, '0');
      // Numbers in any plain spelling would share their front or their end.
      for (const token of own)
        for (const part of [token.slice(4, 14), token.slice(-10)]) {
          expect(tokens.has(part)).toBe(false);
          tokens.add(part);
        }
      return { as, text: text.replaceAll(owner, 'owner') };
    }

    const alone = await visit('acme', () => {});
    let others = 0;
    const crowded = await visit('globex', async () => {
      await gatun.subscribe('events', endpoint('other', { owner: `other ${++others}` }));
      await publish(`other ${others}`, 1);
    });
    expect(crowded.text).toBe(alone.text);
    expect(alone.text).not.toMatch(/(msg|sub|pub)_/);

    // The first subscription of the cohort is this customer's.
    const plain = (await gatun.subscribe('events', endpoint('plain'))).id;
    const numbered = `${plain.slice(0, 'sub_'.length + 8)}1`;
    expect(await gatun.getSubscription(numbered)).toMatchObject({ owner: 'acme' });
    expect((await alone.as(`GET /v1/subscriptions/${numbered}`)).status).toBe(404);
    expect((await alone.as(`GET /v1/messages?subscription=${numbered}`)).status).toBe(404);
  });

  test('the support reads take and give these ids, and open what is sealed', async () => {
    const encryption = { keys: [Buffer.alloc(32, 1).toString('base64')] };
    const { gatun, customer, endpoint, publish, clock } = await world(store, { encryption });
    const acme = await customer('acme');
    const broken = endpoint('broken', { filter: { kind: ['order'] } });
    const { id } = (await acme(SUBSCRIBE, broken)).body;
    const order = { group: 'acme', payload: 1, attributes: { kind: 'order' } };
    await gatun.publish('events', order);
    const later = await gatun.publish('events', { ...order, sendAt: clock.now() + 60_000 });
    await publish('other', 1);
    const [{ id: delivery }] = (await acme(`GET /v1/messages?subscription=${id}`)).body.items;

    expect(await gatun.addressStatus(broken.to)).toMatchObject({
      subscriptions: { items: [{ id }] },
      messages: { items: [{ id: delivery, subscription: id }] },
      publications: [{ id: later.id }],
    });
    expect(await gatun.endpointStatus(id)).toMatchObject({
      subscription: { id },
      deliveries: {
        items: [{ id: delivery, attempts: [{ reply: expect.stringContaining('no such order') }] }],
      },
    });
  });
});
