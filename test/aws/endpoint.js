import { snsHttp, startAwsEndpoint } from 'gatun/aws';
import { virtualClock } from 'gatun/testing';
import { onTestFinished } from 'vitest';
import { CREDENTIALS, clients } from './clients.js';

export const HOOK_SECRET = `whsec_${Buffer.from('a secret of 24 bytes, ok').toString('base64')}`;

export const text = (StringValue) => ({ DataType: 'String', StringValue });
export const arn = (queue) => `arn:aws:sqs:us-east-1:000000000000:${queue}`;
export const bodies = (messages) => messages.map(({ Body }) => Body);

/** An endpoint on a loopback port and a virtual clock, with SDK clients for it. */
export async function openEndpoint(store, { providers, clock = virtualClock() } = {}) {
  const gatun = await store.open({
    clock,
    providers: { 'sns-http': snsHttp({ secret: HOOK_SECRET, allowPrivate: true }), ...providers },
  });
  const endpoint = await startAwsEndpoint(gatun, { port: 0, credentials: [CREDENTIALS] });
  const { sns, sqs } = clients(endpoint.url);
  onTestFinished(() => endpoint.close());

  async function receive(QueueUrl, more) {
    const everything = {
      MaxNumberOfMessages: 10,
      MessageSystemAttributeNames: ['All'],
      MessageAttributeNames: ['All'],
    };
    return (await sqs.receiveMessage({ QueueUrl, ...everything, ...more })).Messages ?? [];
  }
  return { gatun, clock, endpoint, sns, sqs, receive };
}

/** The class of the exception that the SDK raises, or its code where it has no class for it. */
export const thrownBy = (call) =>
  call.then(
    () => 'nothing',
    (error) => (error.constructor.name.endsWith('ServiceException') ? error.name : error.constructor.name),
  );
