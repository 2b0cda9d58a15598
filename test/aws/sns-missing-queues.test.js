import { expect, test } from 'vitest';
import { onEachStore } from '../support/stores.js';
import { subscribedQueue } from './clients.js';
import { bodies, openEndpoint, thrownBy } from './endpoint.js';

const RAW = { RawMessageDelivery: 'true' };
const arnOf = (queue) => `arn:aws:sqs:us-east-1:000000000000:${queue}`;
const redriveTo = (queue) => JSON.stringify({ deadLetterTargetArn: arnOf(queue) });

onEachStore((store) => {
  async function open() {
    const opened = await openEndpoint(store);
    const { sns, sqs } = opened;
    const { TopicArn } = await sns.createTopic({ Name: 'orders' });
    const create = async (QueueName) => (await sqs.createQueue({ QueueName })).QueueUrl;
    return { ...opened, TopicArn, create, publish: (Message) => sns.publish({ TopicArn, Message }) };
  }

  test('a deleted queue keeps its subscription, whose RedrivePolicy gets what comes until it is made again', async () => {
    const opened = await open();
    const { gatun, clock, sns, sqs, receive, TopicArn, create, publish } = opened;
    const dead = await create('dead');
    const { QueueUrl, SubscriptionArn } = await subscribedQueue(opened, TopicArn, 'jobs', {
      ...RAW,
      RedrivePolicy: redriveTo('dead'),
    });
    await gatun.subscribe('orders', { provider: 'jobs', to: 'native' });
    await publish('deleted with the queue');
    await sqs.deleteQueue({ QueueUrl });
    expect((await sns.listSubscriptions({})).Subscriptions).toMatchObject([{ SubscriptionArn }]);
    await publish('soon');
    await gatun.publish('orders', { payload: 'scheduled', sendAt: new Date(clock.now() + 5000) });
    await clock.advance('7s');
    expect(bodies(await receive(dead, { VisibilityTimeout: 3600 }))).toEqual(['soon', 'scheduled']);

    await publish('just before');
    await create('jobs');
    await publish('after');
    expect(bodies(await receive(QueueUrl))).toEqual(['after']);
    expect(bodies(await receive(dead))).toEqual(['just before']);

    await sqs.deleteQueue({ QueueUrl });
    await publish('last');
    await sns.deleteTopic({ TopicArn });
    await clock.advance('2s');
    expect(bodies(await receive(dead))).toEqual(['last']);
  });

  test('what is published for a queue that is yet to be made, or whose dead-letter queue is gone, can be replayed', async () => {
    const { gatun, clock, sns, sqs, receive, TopicArn, create, publish } = await open();
    const subscribe = (queue, Attributes) =>
      sns.subscribe({ TopicArn, Protocol: 'sqs', Endpoint: arnOf(queue), Attributes });
    const dead = await create('dead');
    const { SubscriptionArn } = await subscribe('jobs', { RedrivePolicy: redriveTo('dead') });
    expect(await thrownBy(subscribe('sns-http'))).toBe('InvalidParameterException');
    expect(await thrownBy(sqs.getQueueUrl({ QueueName: 'jobs' }))).toBe('QueueDoesNotExist');
    await expect(gatun.subscribe('news', { provider: 'jobs' })).rejects.toMatchObject({ field: 'provider' });

    // A deletion clears the marks of queues that have been missing for a day, unless they are subscribed.
    clock.stall('2d');
    await sqs.deleteQueue({ QueueUrl: dead });
    await sns.setSubscriptionAttributes({
      SubscriptionArn,
      AttributeName: 'RawMessageDelivery',
      AttributeValue: 'true',
    });
    const { MessageId } = await publish('early');
    await clock.advance('2s');
    expect((await gatun.getPublication(MessageId)).counts).toMatchObject({ waiting: 0, failed: 1 });

    const QueueUrl = await create('jobs');
    await publish('on time');
    expect(bodies(await receive(QueueUrl))).toEqual(['on time']);
    expect(await gatun.replay({ provider: 'jobs' })).toEqual({ replayed: 1 });
    expect(bodies(await receive(QueueUrl))).toEqual(['early']);
  });

  test("a FIFO subscription's dead letters keep their group and order", async () => {
    const opened = await openEndpoint(store);
    const { clock, sns, sqs, receive } = opened;
    const { TopicArn } = await sns.createTopic({
      Name: 'orders.fifo',
      Attributes: { FifoTopic: 'true', ContentBasedDeduplication: 'true' },
    });
    const { QueueUrl } = await sqs.createQueue({ QueueName: 'dead.fifo', Attributes: { FifoQueue: 'true' } });
    await sqs.createQueue({ QueueName: 'dead' });
    const subscribe = (queue) =>
      sns.subscribe({
        TopicArn,
        Protocol: 'sqs',
        Endpoint: arnOf('jobs.fifo'),
        Attributes: { ...RAW, RedrivePolicy: redriveTo(queue) },
      });
    expect(await thrownBy(subscribe('dead'))).toBe('InvalidParameterException');
    await subscribe('dead.fifo');
    for (const [Message, MessageGroupId] of ['1g', '2g', '3g'])
      await sns.publish({ TopicArn, Message, MessageGroupId });
    await clock.advance('2s');
    expect(await receive(QueueUrl)).toMatchObject(
      ['1', '2', '3'].map((Body) => ({ Body, Attributes: { MessageGroupId: 'g' } })),
    );
  });
});
