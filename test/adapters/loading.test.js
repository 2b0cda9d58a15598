import { expect, test } from 'vitest';
import { providerFromConfig } from '../../dist/adapters/from-config.js';
import { scriptsLoadedBy } from '../support/loaded-scripts.js';
import { invalidField } from './support/harness.js';

const LIBRARIES = ['undici', 'ipaddr.js', 'jose', 'nodemailer', 'http_ece', 'sms-segments-calculator'];

/** Runs `code` in a new process, and says which of the adapters' libraries it compiled. */
async function librariesLoadedBy(code) {
  const scripts = await scriptsLoadedBy(code);
  return LIBRARIES.filter((name) => scripts.some((url) => url.includes(`/node_modules/${name}/`)));
}

test('a library is loaded only by the adapter that is used', async () => {
  const imports = `const { webhook } = await import('gatun'); await import('gatun/providers')`;
  expect(await librariesLoadedBy(imports)).toEqual([]);
  expect(await librariesLoadedBy(`${imports}; await webhook().adapter.open()`)).toEqual([
    'undici',
    'ipaddr.js',
  ]);
});

test("SQLite's storage thread does not load the validator, which would slow every start", async () => {
  const operations = new URL('../../dist/engine/operations.js', import.meta.url);
  const scripts = await scriptsLoadedBy(`await import('${operations}')`);
  expect(scripts).toContain(operations.href);
  expect(scripts.filter((url) => url.includes('/node_modules/zod/'))).toEqual([]);
});

test('a config entry becomes a provider, with its settings apart', async () => {
  const { adapter, settings } = await providerFromConfig({
    type: 'http',
    baseUrl: 'http://127.0.0.1',
    limit: '1/s',
  });
  expect([adapter.type, settings]).toEqual(['http', { limit: '1/s' }]);
});

test.each([
  [undefined, 'type'],
  ['constructor', 'type'],
  ['handler', 'type'],
  ['fcm', 'serviceAccount'],
  ['apns', 'key'],
  ['webpush', 'subject'],
  ['twilio', 'accountSid'],
  ['smtp', 'url'],
])('an entry of the type %s and nothing else names the field %s', async (type, field) => {
  await expect(providerFromConfig({ type })).rejects.toEqual(invalidField(field));
});
