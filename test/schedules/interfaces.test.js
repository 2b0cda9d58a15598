import { handler } from 'gatun';
import { expect, test } from 'vitest';
import { project } from '../cli/project.js';
import { KEYS, serve } from '../server/serve.js';
import { sqlite } from '../support/stores.js';

test('over HTTP, a narrowed key reaches only the schedules of its own providers, and payloads need admin', async () => {
  const gatun = await sqlite.open({ providers: { mail: handler(() => {}), sms: handler(() => {}) } });
  const narrowed = { name: 'mail', key: 'key-to-mail', scope: 'admin', only: { providers: ['mail'] } };
  const { api } = await serve(gatun, { keys: [...KEYS, narrowed] });
  const put = async (name, send, as) =>
    (await api(`PUT /v1/schedules/${name}`, { cron: '0 9 * * *', lane: 'bulk', group: 'acme', send }, { as }))
      .status;
  expect([
    await put('text', { provider: 'sms' }, 'admin'),
    await put('letter', { provider: 'mail', payload: 'private' }, 'mail'),
    await put('text', { provider: 'mail' }, 'mail'),
    await put('new', { provider: 'sms' }, 'mail'),
    await put('new', { provider: 'mail', fallback: [{ provider: 'sms' }] }, 'mail'),
    await put('new', { provider: 'mail' }, 'send'),
    await put('new', { provider: 'typo' }, 'admin'),
  ]).toEqual([204, 204, 403, 403, 403, 403, 400]);

  const as = (key, line) => api(line, undefined, { as: key });
  for (const method of ['GET', 'DELETE'])
    expect((await as('mail', `${method} /v1/schedules/text`)).status).toBe(403);
  expect((await as('mail', 'GET /v1/schedules')).body.items).toMatchObject([
    { name: 'letter', group: 'acme' },
  ]);
  const { next } = (await as('read', 'GET /v1/schedules?group=acme&limit=1')).body;
  expect((await as('read', `GET /v1/schedules?group=acme&cursor=${next}`)).body.items).toMatchObject([
    { name: 'text' },
  ]);
  expect(JSON.stringify(await as('read', 'GET /v1/schedules/letter'))).not.toContain('private');
  expect((await as('admin', 'GET /v1/schedules/letter?payload=true')).body.send.payload).toBe('private');
  expect((await as('mail', 'DELETE /v1/schedules/letter')).body).toEqual({ deleted: true });
  expect((await as('read', 'GET /v1/schedules/letter')).status).toBe(404);
});

test('the CLI stores, lists, shows and deletes a schedule', async () => {
  const { gatun, write } = project();
  write('gatun.config.yaml', 'database: gatun.db\nproviders:\n  jobs: { type: queue }\n');
  await gatun('schedules put report --lane bulk --group acme --send {"provider":"jobs"} --cron', {
    more: ['0 9 * * *'],
  });
  expect(
    await Promise.all([gatun('schedules --group acme'), gatun('schedules show report --json')]),
  ).toMatchObject([
    expect.stringMatching(/report +acme +0 9/),
    { send: { provider: 'jobs', group: 'acme' } },
  ]);
  expect(await gatun('schedules delete report --json')).toEqual({ deleted: true });
});
