// api.d.ts is generated from the server's OpenAPI document.
import assert from 'node:assert/strict';
import createClient from 'openapi-fetch';
import type { paths } from './api.js';
import { withServer } from './serve.js';

await withServer(async (baseUrl, key) => {
  const client = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${key}` } });
  const send = () =>
    client.POST('/v1/messages', {
      params: { header: { 'Idempotency-Key': 'order-7' } },
      body: { provider: 'jobs', payload: { order: 7 }, ttl: '1h' },
    });
  const id = (await send()).data?.id;
  assert.ok(id);
  assert.equal((await send()).data?.id, id);

  const { data } = await client.GET('/v1/messages/{id}', {
    params: { path: { id }, query: { payload: true } },
  });
  assert.deepEqual([data?.state, data?.payload], ['waiting', { order: 7 }]);
});
