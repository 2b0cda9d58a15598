// Uses each entry point, each adapter, and all that Gatun loads on first use. outside.js gives the settings.
import assert from 'node:assert/strict';
import { createGatun, Gone, handler, http, NotSentError, queue, webhook, workflow } from 'gatun';
import { startAwsEndpoint } from 'gatun/aws';
import { apns, fcm, smtp, twilio, webpush } from 'gatun/providers';
import { startServer } from 'gatun/server';
import { drain } from 'gatun/testing';
import pino from 'pino';

const settings = JSON.parse(process.env.SETTINGS ?? '');
const { database, schema, ca } = settings;
const key = 'a-key-for-this-check';

function open() {
  return createGatun({
    database,
    schema,
    logger: pino({ level: 'error' }),
    providers: {
      api: http({ baseUrl: settings.http }),
      hooks: webhook({ allowPrivate: true }),
      sms: twilio({ accountSid: 'AC0', authToken: 'token', from: '+15550199', endpoint: settings.http }),
      web: webpush({ subject: 'mailto:ops@example.com', ...settings.vapid, allowPrivate: true }),
      push: fcm({ serviceAccount: settings.serviceAccount, endpoint: settings.http2, ca }),
      ios: apns({
        key: settings.appleKey,
        keyId: 'K',
        teamId: 'T',
        bundleId: 'app',
        endpoint: settings.http2,
        ca,
      }),
      mail: smtp({ url: settings.smtp, from: 'shop@example.com', ca }),
      dead: handler(() => {
        throw new Gone();
      }),
      jobs: queue(),
    },
    workflows: { dated: workflow((ctx, at: number) => ctx.step('date', () => new Date(at))) },
  });
}
type Gatun = Awaited<ReturnType<typeof open>>;

async function send(gatun: Gatun) {
  const { id } = await gatun.send('sms', { to: '+15550100', payload: { text: 'a'.repeat(161) } });
  assert.equal((await gatun.get(id))?.cost, 2);
  await Promise.all([
    gatun.call('api', { to: '/api', payload: 1 }),
    gatun.call('hooks', { to: `${settings.http}/hook`, payload: 1 }),
    gatun.call('web', { to: `${settings.http}/web`, payload: 1, options: { keys: settings.browser } }),
    gatun.call('push', { to: 'token', payload: { data: { code: '1' } } }),
    gatun.call('ios', { to: 'ab'.repeat(32), payload: { aps: { alert: 'Hi' } } }),
    gatun.call('mail', { to: 'ada@example.com', payload: { subject: 'Hi', text: 'Hi' } }),
  ]);
  await assert.rejects(
    gatun.call('dead', {}),
    (error) => error instanceof NotSentError && error.reason === 'gone',
  );
  assert.equal((await (await gatun.startRun('dated', 7)).result()).getTime(), 7);
  await drain(gatun);
}

async function serve(gatun: Gatun) {
  const server = await startServer(gatun, { port: 0, keys: [{ name: 'check', key, scope: 'admin' }] });
  async function read(path: string) {
    const reply = await fetch(`${server.url}/${path}`, { headers: { authorization: `Bearer ${key}` } });
    assert.equal(reply.status, 200, path);
    return reply.text();
  }
  const script = (await read('')).match(/assets\/[^"]+\.js/)?.[0];
  assert.ok(script && (await read(script)).length > 100_000);
  assert.equal(JSON.parse(await read('openapi.json')).info.version, settings.version);
  assert.match(await read('metrics'), /^gatun_/m);
  await server.close();
}

async function answerAws(gatun: Gatun) {
  const server = await startAwsEndpoint(gatun, {
    port: 0,
    credentials: [{ accessKeyId: 'check', secretAccessKey: key }],
  });
  const reply = await fetch(server.url, {
    method: 'POST',
    body: new URLSearchParams({ Action: 'ListTopics' }),
  });
  assert.match(await reply.text(), /<Code>MissingAuthenticationToken/);
  await server.close();
}

export async function useEverything() {
  const gatun = await open();
  try {
    await gatun.startWorker();
    for (const use of [send, serve, answerAws]) await use(gatun);
  } finally {
    await gatun.close();
  }
}
