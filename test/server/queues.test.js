import { expect, test } from 'vitest';
import { onEachStore } from '../support/stores.js';
import { serve } from './serve.js';

onEachStore((store) => {
  test('a consumer long-polls, gives a message back and acks it', async () => {
    const gatun = await store.open();
    const { api } = await serve(gatun);
    const jobs = (action, body) => api(`POST /v1/queues/jobs/${action}`, body, { as: 'consume' });
    await api('PUT /v1/queues/jobs', { options: { visibility: '1m' }, metadata: { team: 'shop' } });
    expect((await api('GET /v1/queues')).body.items).toEqual([(await api('GET /v1/queues/jobs')).body]);
    expect((await jobs('receive', { wait: '20ms' })).body).toEqual({ messages: [] });

    const polling = jobs('receive', { wait: '50s', max: 10 });
    const { id } = (await api('POST /v1/messages', { provider: 'jobs', payload: { order: 7 } })).body;
    const [first] = (await polling).body.messages;
    expect(first).toMatchObject({ id, payload: { order: 7 }, receives: 1 });

    expect((await jobs('extend', { receipts: [first.receipt], visibility: 0 })).body.extended).toEqual([
      true,
    ]);
    const [second] = (await jobs('receive', { wait: '50s' })).body.messages;
    expect(second).toMatchObject({ id, receives: 2 });
    expect((await jobs('ack', { receipts: [first.receipt, second.receipt] })).body.acked).toEqual([
      false,
      true,
    ]);
    expect((await api(`GET /v1/messages/${id}`)).body.state).toBe('sent');

    await api('DELETE /v1/queues/jobs');
    expect((await api('GET /v1/queues/jobs')).status).toBe(404);
  });

  test('an admin redrives dead letters to where they failed, or to another queue', async () => {
    const gatun = await store.open();
    const { api } = await serve(gatun);
    const redrive = (body, init) => api('POST /v1/queues/stuck/redrive', body, init);
    const take = async (name) => (await gatun.receive(name, { max: 10 })).map(({ payload }) => payload);
    for (const name of ['stuck', 'other']) await gatun.putQueue(name);
    await gatun.putQueue('jobs', { visibility: 0, maxReceives: 1, deadLetter: 'stuck' });
    await gatun.send('jobs', { payload: 'failed' });
    await gatun.send('stuck', { payload: 'direct' });
    expect([await take('jobs'), await take('jobs')]).toEqual([['failed'], []]);

    const refused = [redrive({}, { as: 'consume' }), redrive({ to: 'stuck' }), redrive({ to: 'none' })];
    expect((await Promise.all(refused)).map(({ status }) => status)).toEqual([403, 400, 404]);
    expect((await redrive()).body).toEqual({ moved: 1, left: 1 });
    expect((await redrive({ to: 'other' })).body).toEqual({ moved: 1, left: 0 });
    expect([await take('jobs'), await take('other')]).toEqual([['failed'], ['direct']]);
  });
});
