// What someone does who follows the README.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fakeProvider } from '../../dist/testing/index.js';
import { readmeSample } from '../docs/pages.js';
import { scriptsLoadedBy } from '../support/loaded-scripts.js';
import { ENTRIES } from './project.js';

/** All that `import 'gatun'` may load, until an adapter, PostgreSQL or the server is used. */
const CORE_PACKAGES = ['gatun', '@opentelemetry/api', 'croner', 'devalue', 'parse-duration', 'zod'];
const LOADED_ON_USE =
  /\/dist\/(server|dashboard|cli|demo|aws|testing|store\/postgres|adapters\/(fcm|apns|webpush|twilio|smtp))\//;

/** With no `skipLibCheck`, so a declaration that needs one of our development packages is an error. */
export async function compileAndRunTheReadme({ path, write, run, command }) {
  write('entries.ts', ENTRIES.map((name) => `import '${name}';`).join('\n'));
  write('sample.ts', readmeSample);
  await run(command('tsc'), [
    '--strict',
    '--module',
    'nodenext',
    '--types',
    'node',
    'sample.ts',
    'entries.ts',
  ]);
  await run(process.execPath, ['entries.js']);
  assert.match(await run(process.execPath, ['sample.js']), /Code 4821/);
  rmSync(path('gatun.db'));
}

export async function importOnlyTheCore({ folder }) {
  const scripts = await scriptsLoadedBy(`await import('gatun')`, folder);
  const packages = scripts.flatMap((url) => url.match(/.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1] ?? []);
  assert.deepEqual(new Set(packages), new Set(CORE_PACKAGES));
  assert.deepEqual(
    scripts.filter((url) => LOADED_ON_USE.test(url)),
    [],
  );
}

export async function playTheDemo({ run, command }) {
  assert.match(await run(command('gatun'), ['demo', '--exit']), /People reached +2,000 of 2,000/);
}

export async function initAndServe({ folder, run, command }) {
  await run(command('gatun'), ['init']);
  const provider = await fakeProvider();
  const server = spawn(command('gatun'), ['serve', '--port', '0', '--json'], {
    cwd: folder,
    env: { ...process.env, API_URL: provider.url, GATUN_API_KEY: '' },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const exited = once(server, 'exit');
  try {
    const { url, keyFile } = await readJson(server.stdout);
    const reply = await fetch(`${url}/v1/messages/call`, {
      method: 'POST',
      headers: { authorization: `Bearer ${readFileSync(keyFile, 'utf8').trim()}` },
      body: JSON.stringify({ provider: 'api', to: '/hello', payload: 'Hi' }),
    });
    assert.equal(reply.status, 200);
    assert.equal(provider.arrivals[0].body, '"Hi"');
    await fetchTheDashboard(`${url}/`);
  } finally {
    server.kill('SIGTERM');
    await provider.close();
  }
  assert.deepEqual(await exited, [0, null]);
}

/** The first JSON value on a stream that stays open. */
async function readJson(stream) {
  let text = '';
  for await (const line of createInterface(stream)) {
    text += line;
    if (line.endsWith('}')) break;
  }
  return JSON.parse(text);
}

async function fetchTheDashboard(url) {
  const page = await (await fetch(url)).text();
  const assets = page.match(/assets\/[^"]+/g) ?? [];
  assert.ok(
    assets.some((path) => path.endsWith('.js')),
    'The dashboard has no script',
  );
  for (const path of assets) assert.equal((await fetch(url + path)).status, 200, path);
}
