// The database and the providers that application/everything.ts talks to, all on loopback.
import assert from 'node:assert/strict';
import { createECDH, generateKeyPairSync, randomBytes } from 'node:crypto';
import { fakeProvider } from 'gatun/testing';
import { generateVAPIDKeys } from 'web-push';
import { cert } from '../adapters/support/certificate.js';
import { tokenServer } from '../adapters/support/google.js';
import { http2Server } from '../adapters/support/http2-server.js';
import { smtpServer } from '../adapters/support/smtp-server.js';
import { startPostgres } from '../support/postgres.js';
import { manifest } from './project.js';

export async function startOutside() {
  const [postgres, plain, secure, mail, google] = await Promise.all([
    startPostgres({ fsync: 'off' }),
    fakeProvider({ respond: () => ({ status: 201, body: { sid: 'SM1' } }) }),
    http2Server(),
    smtpServer(),
    tokenServer(),
  ]);
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const settings = {
    version: manifest.version,
    http: plain.url,
    http2: secure.url,
    smtp: mail.url,
    ca: cert,
    serviceAccount: google.serviceAccount,
    appleKey: privateKey.export({ type: 'pkcs8', format: 'pem' }),
    vapid: generateVAPIDKeys(),
    browser: {
      p256dh: createECDH('prime256v1').generateKeys('base64url'),
      auth: randomBytes(16).toString('base64url'),
    },
  };
  let uses = 0;

  return {
    /** Gives `run` the application's environment, and then checks that each provider had its calls. */
    async serve(run, database = postgres.url) {
      await run({ SETTINGS: JSON.stringify({ ...settings, database, schema: `use_${++uses}` }) });
      const paths = ({ arrivals }) =>
        arrivals
          .splice(0)
          .map(({ path }) => path.split('/').at(-1))
          .sort();
      assert.deepEqual(paths(plain), ['Messages.json', 'api', 'hook', 'web']);
      assert.deepEqual(paths(secure), ['ab'.repeat(32), 'messages:send']);
      assert.equal(mail.mails.splice(0).length, 1);
    },
    close: () => Promise.all([postgres.stop(), plain.close(), secure.close(), mail.close(), google.close()]),
  };
}
