import { request as httpRequest } from 'node:http';
import { text } from 'node:stream/consumers';
import { SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startChild } from '../support/child.js';
import { sqlite } from '../support/stores.js';

const key = 'a-key-of-enough-length';
const listOf = (count, item) => `[${`${item},`.repeat(count - 1)}${item}]`;

async function startCapped() {
  vi.stubEnv('NODE_OPTIONS', '--max-old-space-size=256');
  const starting = startChild(new URL('capped-server.js', import.meta.url), { ...sqlite.fresh(), key });
  vi.unstubAllEnvs();
  const child = await starting;
  onTestFinished(() => child.kill());
  const { url, awsUrl, heap } = await child.call('describe');
  expect(heap).toBeLessThan(512 * 2 ** 20);

  // `fetch` would copy each body, and cannot leave out its length.
  function send(method, path, body, { chunked = false } = {}) {
    const length = chunked
      ? { 'transfer-encoding': 'chunked' }
      : { 'content-length': Buffer.byteLength(body) };
    const headers = { authorization: `Bearer ${key}`, ...length };
    return new Promise((resolve, reject) => {
      httpRequest(url + path, { method, headers }, (response) =>
        resolve(text(response).then((reply) => ({ status: response.statusCode, reply }))),
      )
        .on('error', reject)
        .end(body);
    });
  }
  return { child, send, awsUrl };
}

test('no operation in the OpenAPI document can be given enough values to end the server', async () => {
  const { send } = await startCapped();
  const { paths, components } = JSON.parse((await send('GET', '/openapi.json', '')).reply);
  const resolve = (schema) => components.schemas[schema?.$ref?.split('/').pop()] ?? schema;
  const numbers = listOf(1_000_000, '1');
  const keys = JSON.stringify(
    Object.fromEntries(Array.from({ length: 30_000 }, (_, at) => [`k${at}`, [[]]])),
  );
  const objects = Buffer.from(listOf(600_000, '{}'));
  const tried = [];

  for (const [path, operations] of Object.entries(paths)) {
    for (const [method, { operationId, requestBody }] of Object.entries(operations)) {
      const json = requestBody?.content['application/json'];
      if (method === 'get' || (requestBody && !json)) continue;
      const attempt = (body) => send(method, path.replace(/{\w+}/g, 'x'), body);
      expect((await attempt(objects)).status, operationId).toBe(413);

      const { properties = {}, required = [] } = resolve(json?.schema) ?? {};
      for (const [field, schema] of Object.entries(properties)) {
        const excess = { array: numbers, object: keys }[resolve(schema).type];
        if (!excess) continue;
        const others = required
          .filter((name) => name !== field)
          .map((name) => `"${name}":"${resolve(properties[name]).enum?.[0] ?? 'x'}",`);
        const { status, reply } = await attempt(`{${others.join('')}"${field}":${excess}}`);
        expect([400, 413], `${operationId} ${field}: ${reply}`).toContain(status);
        expect(JSON.parse(reply).field).toMatch(new RegExp(`^${field}`));
        expect(reply.length).toBeLessThan(1000);
        tried.push(`${operationId} ${field}`);
      }
    }
  }
  expect(tried).toEqual(expect.arrayContaining(['ack receipts', 'send fallback', 'publish attributes']));
  const input = `[${Array.from({ length: 330_000 }, (_, at) => `{"k${at}":1}`)}]`;
  expect(
    (await send('POST', '/v1/runs', `{"workflow":"x","idempotencyKey":"a","input":${input}}`)).status,
  ).toBe(413);
  expect((await send('GET', '/healthz', '')).status).toBe(200);
}, 60_000);

test('forty 8 MB sends at once are all stored, beside bodies that grow when parsed and SQS messages', async () => {
  const { child, send, awsUrl } = await startCapped();
  const sqs = new SQSClient({
    endpoint: awsUrl,
    region: 'us-east-1',
    credentials: { accessKeyId: 'ops', secretAccessKey: key },
    maxAttempts: 1,
  });
  onTestFinished(() => sqs.destroy());
  const large = Buffer.from(JSON.stringify({ provider: 'x', payload: 'x'.repeat(8_000_000) }));
  const dense = Buffer.from(`{"provider":"x","payload":${listOf(300_000, '{}')}}`);
  const toQueue = { QueueUrl: `${awsUrl}/000000000000/x`, MessageBody: 'x'.repeat(1_000_000) };
  const times = (length, each) => Array.from({ length }, (_, index) => each(index));

  await Promise.all([
    ...times(40, (index) => send('POST', '/v1/messages', large, { chunked: index % 2 === 1 })),
    ...times(15, () => send('POST', '/v1/messages', dense)),
    ...times(15, () => sqs.send(new SendMessageCommand(toQueue))),
  ]);
  expect((await child.call('count')).ready).toBe(70);
}, 60_000);
