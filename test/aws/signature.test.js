import { startAwsEndpoint } from 'gatun/aws';
import { expect, test } from 'vitest';
import { sqlite } from '../support/stores.js';
import { CREDENTIALS, clients } from './clients.js';
import { openEndpoint, thrownBy } from './endpoint.js';

test.each([
  ['a wrong secret', { credentials: { ...CREDENTIALS, secretAccessKey: 'wrong' } }, 'SignatureDoesNotMatch'],
  ['an unknown key', { credentials: { ...CREDENTIALS, accessKeyId: 'other' } }, 'InvalidClientTokenId'],
  ['a clock that is 20 minutes behind', { systemClockOffset: -20 * 60_000 }, 'SignatureDoesNotMatch'],
  [
    'another region and a session token',
    { region: 'eu-west-1', credentials: { ...CREDENTIALS, sessionToken: 't' } },
    'nothing',
  ],
])('a client with %s', async (_, settings, expected) => {
  const { sns, sqs } = clients((await openEndpoint(sqlite)).endpoint.url, settings);
  expect([await thrownBy(sns.listTopics({})), await thrownBy(sqs.listQueues({}))]).toEqual([
    expected,
    expected,
  ]);
});

test('a request that is unsigned, changed after signing or too large does nothing', async () => {
  const { gatun, endpoint, sqs } = await openEndpoint(sqlite);
  const changeBody = (next) => (args) => {
    args.request.body = new TextEncoder().encode('{"QueueName":"mail"}');
    return next(args);
  };
  sqs.middlewareStack.add(changeBody, { step: 'deserialize' });
  expect(await thrownBy(sqs.createQueue({ QueueName: 'jobs' }))).toBe('SignatureDoesNotMatch');

  const post = (body) => fetch(`${endpoint.url}/?Action=ConfirmSubscription`, { method: 'POST', body });
  expect((await post('Action=CreateTopic&Name=a')).status).toBe(403);
  expect((await fetch(`${endpoint.url}/?Action=ConfirmSubscription&Action=CreateTopic&Name=a`)).status).toBe(
    400,
  );
  expect(await (await post('x'.repeat(2 ** 22 + 1))).text()).toContain('is over 4194304 bytes');
  expect(await gatun.listQueues()).toEqual([]);
  expect(await gatun.getTopic('a')).toBeUndefined();
});

test('a secret that is short enough to guess serves only loopback', async () => {
  const gatun = await sqlite.open({ providers: {} });
  const credentials = [CREDENTIALS, { accessKeyId: 'local', secretAccessKey: 'x'.repeat(15) }];
  const start = (host) =>
    startAwsEndpoint(gatun, { port: 0, credentials }, { host }).then((open) => open.close());
  await expect(start('0.0.0.0')).rejects.toThrow('aws.credentials: "local" is short enough to guess');
  await expect(start('127.0.0.1')).resolves.toBeUndefined();
});
