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
});
