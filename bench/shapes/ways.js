// The same few operations through each interface. `receive` gives up to ten receipts.
import { clients } from '../../test/aws/clients.js';
import { apiClient } from '../api-client.js';

const POSTPONED_SECONDS = 600;

const timed = ({ delay, ...message }) => ({
  ...message,
  sendAt: delay && new Date(Date.now() + delay * 1000),
});
const receiptsOf = (messages) => messages.map(({ receipt }) => receipt);

export function throughLibrary(gatun) {
  return {
    send: (queue, messages) => gatun.sendMany(queue, messages.map(timed)),
    receive: async (queue, wait = 0) =>
      receiptsOf(await gatun.receive(queue, { max: 10, wait: wait * 1000 })),
    ack: (queue, receipts) => gatun.ack(queue, receipts),
    postpone: (queue, receipts) => gatun.extend(queue, receipts, POSTPONED_SECONDS * 1000),
    subscribe: (topic, queue, filter) => gatun.subscribe(topic, { provider: queue, filter }),
    publish: (topic, payload, attributes) => gatun.publish(topic, { payload, attributes }),
  };
}

export function throughApi(url) {
  const call = apiClient(url);
  const post = (path, input) => call('POST', path, input);
  return {
    send: (provider, messages) =>
      post('messages/batch', { messages: messages.map((message) => ({ provider, ...timed(message) })) }),
    receive: async (queue, wait = 0) =>
      receiptsOf((await post(`queues/${queue}/receive`, { max: 10, wait: `${wait}s` })).messages),
    ack: (queue, receipts) => post(`queues/${queue}/ack`, { receipts }),
    postpone: (queue, receipts) =>
      post(`queues/${queue}/extend`, { receipts, visibility: `${POSTPONED_SECONDS}s` }),
    subscribe: (topic, queue, filter) => post(`topics/${topic}/subscriptions`, { provider: queue, filter }),
    publish: (topic, payload, attributes) => post(`topics/${topic}/publish`, { payload, attributes }),
  };
}

export function throughSdk(url) {
  const { sns, sqs } = clients(url);
  const account = '000000000000';
  const arn = (service, name) => `arn:aws:${service}:us-east-1:${account}:${name}`;
  const urlOf = (queue) => `${url}/${account}/${queue}`;

  async function batch(action, queue, entries) {
    const Entries = entries.map((entry, index) => ({ Id: String(index), ...entry }));
    const { Failed } = await sqs[action]({ QueueUrl: urlOf(queue), Entries });
    if (Failed?.length) throw new Error(`${action}: ${Failed[0].Message}`);
  }
  const handles = (receipts, more) => receipts.map((ReceiptHandle) => ({ ReceiptHandle, ...more }));
  const entryOf = ({ payload, group, delay }) => ({
    MessageBody: JSON.stringify(payload),
    MessageGroupId: group,
    DelaySeconds: delay,
  });
  const attributeOf = (value) => ({
    DataType: typeof value === 'number' ? 'Number' : 'String',
    StringValue: String(value),
  });

  return {
    send: (queue, messages) => batch('sendMessageBatch', queue, messages.map(entryOf)),
    async receive(queue, WaitTimeSeconds = 0) {
      const input = { QueueUrl: urlOf(queue), MaxNumberOfMessages: 10, WaitTimeSeconds };
      const { Messages = [] } = await sqs.receiveMessage(input);
      return Messages.map(({ ReceiptHandle }) => ReceiptHandle);
    },
    ack: (queue, receipts) => batch('deleteMessageBatch', queue, handles(receipts)),
    postpone: (queue, receipts) =>
      batch(
        'changeMessageVisibilityBatch',
        queue,
        handles(receipts, { VisibilityTimeout: POSTPONED_SECONDS }),
      ),
    subscribe: (topic, queue, filter) =>
      sns.subscribe({
        TopicArn: arn('sns', topic),
        Protocol: 'sqs',
        Endpoint: arn('sqs', queue),
        Attributes: { FilterPolicy: JSON.stringify(filter) },
      }),
    publish: (topic, payload, attributes) =>
      sns.publish({
        TopicArn: arn('sns', topic),
        Message: JSON.stringify(payload),
        MessageAttributes: Object.fromEntries(
          Object.entries(attributes).map(([name, value]) => [name, attributeOf(value)]),
        ),
      }),
  };
}
