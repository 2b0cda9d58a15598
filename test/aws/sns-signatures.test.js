import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import https from 'node:https';
import { promisify } from 'node:util';
import { snsHttp, startAwsEndpoint } from 'gatun/aws';
import { fakeProvider, virtualClock } from 'gatun/testing';
import Validator from 'sns-validator';
import { expect, onTestFinished, test } from 'vitest';
import { cert, key } from '../adapters/support/certificate.js';
import { dump } from '../support/dump.js';
import { onEachStore } from '../support/stores.js';
import { CREDENTIALS, clients, subscribedQueue } from './clients.js';

/** The validator fetches certificates only over HTTPS, through the global agent. */
async function tlsProxy(target) {
  const server = https.createServer({ cert, key }, async (request, response) => {
    const reply = await fetch(target() + request.url);
    response.writeHead(reply.status, { connection: 'close' }).end(await reply.text());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  https.globalAgent.options.ca = cert;
  onTestFinished(() => {
    delete https.globalAgent.options.ca;
    server.close();
  });
  return `https://127.0.0.1:${server.address().port}`;
}

const validator = new Validator(/^127\.0\.0\.1:\d+$/);
const validate = promisify(validator.validate.bind(validator));

onEachStore((store) => {
  test("sns-validator accepts both versions, whichever of a database's processes signs", async () => {
    const clock = virtualClock();
    const stored = store.empty();
    const place = { ...stored, clock, encryption: { keys: [randomBytes(32).toString('base64')] } };
    const open = () => store.open({ ...place, providers: { 'sns-http': snsHttp({ allowPrivate: true }) } });
    const [server, worker] = [await open(), await open()];
    const url = await tlsProxy(() => endpoint.url);
    const endpoint = await startAwsEndpoint(server, { port: 0, credentials: [CREDENTIALS], url });
    const subscriber = await fakeProvider({ clock });
    onTestFinished(() => Promise.all([endpoint.close(), subscriber.close()]));
    const [first, second] = await Promise.all([server.signingKey(), worker.signingKey()]);
    expect(first.certificate).toBe(second.certificate);
    await worker.startWorker();

    const { sns, sqs } = clients(endpoint.url, { useQueueUrlAsEndpoint: false });
    const { TopicArn } = await sns.createTopic({ Name: 'orders' });
    const { QueueUrl } = await subscribedQueue({ sns, sqs }, TopicArn, 'jobs');
    for (const SignatureVersion of ['1', '2']) {
      subscriber.arrivals.length = 0;
      await sns.subscribe({
        TopicArn,
        Protocol: 'http',
        Endpoint: `${subscriber.url.replace('://', '://ann:hush@')}/${SignatureVersion}`,
      });
      await clock.advance('1s');
      await sns.confirmSubscription({ TopicArn, Token: JSON.parse(subscriber.arrivals[0].body).Token });
      await sns.publish({ TopicArn, Message: 'one\ntwo é 🚢', Subject: 'Order' });
      await worker.publish('orders', { payload: { native: true } });
      await clock.advance('1s');
      const { Messages } = await sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10 });
      const envelopes = [...subscriber.arrivals.map(({ body }) => body), ...Messages.map(({ Body }) => Body)];
      expect(envelopes).toHaveLength(SignatureVersion === '1' ? 5 : 7);
      for (const envelope of envelopes) {
        expect(await validate(envelope)).toMatchObject({ SignatureVersion });
        await expect(validate({ ...JSON.parse(envelope), Message: 'forged' })).rejects.toThrow(
          'signature is invalid',
        );
      }
      await sns.setTopicAttributes({ TopicArn, AttributeName: 'SignatureVersion', AttributeValue: '2' });
    }

    expect((await fetch(`${endpoint.url}/SimpleNotificationService-${'0'.repeat(32)}.pem`)).status).toBe(404);
    expect(subscriber.arrivals[0].headers.authorization).toBe(`Basic ${btoa('ann:hush')}`);
    expect(JSON.stringify(await dump(stored))).not.toMatch(/PRIVATE KEY|Basic /);
    expect((await server.listSubscriptions()).items).toHaveLength(3);
  });
});
