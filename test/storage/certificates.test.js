import { chownSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createGatun } from 'gatun';
import { generate } from 'selfsigned';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../support/components.js';
import { startPostgres } from '../support/postgres.js';
import { serverFolder, serverUser } from '../support/programs.js';

/** A server whose self-signed certificate names `localhost`, and not its address. */
async function startWithTls() {
  const made = await generate([{ name: 'commonName', value: 'database' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 2, value: 'localhost' }] }],
  });
  const folder = serverFolder('certificate');
  const [cert, key] = ['cert', 'private'].map((name) => {
    const file = join(folder.path, name);
    writeFileSync(file, made[name], { mode: 0o600 });
    const { uid = -1, gid = -1 } = serverUser();
    chownSync(file, uid, gid);
    return file;
  });
  const cluster = await startPostgres({ fsync: 'off', ssl: 'on', ssl_cert_file: cert, ssl_key_file: key });
  onTestFinished(() => cluster.stop().finally(folder.remove));
  return { url: cluster.url, cert };
}

describeWith('cluster', 'a private certificate', () => {
  test('the error says what to put in the URL, and that works', async () => {
    const { url, cert } = await startWithTls();
    const open = (host, query) =>
      createGatun({
        database: `${url.replace('127.0.0.1', host)}?${query.replace('/path/to/ca.pem', cert)}`,
        providers: {},
      });
    async function adviceFor(host, query) {
      const error = await open(host, query).catch((thrown) => thrown);
      expect(error.code).toBe('storage_unavailable');
      return error.message.match(/(?<=with )\S+=\S*[^\s.,]/g);
    }

    const [verified, unchecked] = await adviceFor('localhost', 'sslmode=require');
    await (await open('localhost', verified)).close();
    await (await open('localhost', unchecked)).close();
    const [issuerOnly] = await adviceFor('127.0.0.1', verified);
    await (await open('127.0.0.1', issuerOnly)).close();
  });
});
