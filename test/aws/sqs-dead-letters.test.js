import { expect, test } from 'vitest';
import { onEachStore } from '../support/stores.js';
import { arn, bodies, openEndpoint, thrownBy } from './endpoint.js';

onEachStore((store) => {
  /** A queue whose messages are dead letters after one receive. */
  async function open({ suffix = '', Attributes = {} } = {}) {
    const opened = await openEndpoint(store);
    const { sqs, receive } = opened;
    const create = async (name, more) =>
      (await sqs.createQueue({ QueueName: name + suffix, Attributes: { ...Attributes, ...more } })).QueueUrl;
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: arn(`dead${suffix}`), maxReceiveCount: 1 });
    const dead = await create('dead');
    const QueueUrl = await create('jobs', { RedrivePolicy, VisibilityTimeout: '0' });
    async function kill(texts, more) {
      for (const MessageBody of texts) await sqs.sendMessage({ QueueUrl, MessageBody, ...more });
      while ((await receive(QueueUrl)).length > 0);
    }
    return { ...opened, create, RedrivePolicy, dead, QueueUrl, kill };
  }

  test('a FIFO dead letter that is sent back at once is no repeat', async () => {
    const { sqs, dead, QueueUrl, kill, receive } = await open({
      suffix: '.fifo',
      Attributes: { FifoQueue: 'true' },
    });
    await kill(['x'], { MessageGroupId: 'g', MessageDeduplicationId: 'order-1' });
    const [{ MessageId, Body, Attributes }] = await receive(dead);
    const { MessageGroupId, MessageDeduplicationId } = Attributes;
    expect(MessageDeduplicationId).toBe(MessageId);
    await sqs.sendMessage({ QueueUrl, MessageBody: Body, MessageGroupId, MessageDeduplicationId });
    expect(bodies(await receive(QueueUrl))).toEqual(['x']);
  });

  test('a message stays in its queue while the dead-letter queue is deleted', async () => {
    const { sqs, create, dead, QueueUrl, receive } = await open();
    await sqs.sendMessage({ QueueUrl, MessageBody: 'x' });
    await sqs.deleteQueue({ QueueUrl: dead });
    for (const _ of [1, 2, 3]) expect(bodies(await receive(QueueUrl))).toEqual(['x']);
    await sqs.setQueueAttributes({ QueueUrl, Attributes: { DelaySeconds: '1' } });
    await create('dead');
    expect([await receive(QueueUrl), await receive(dead)].map(bodies)).toEqual([[], ['x']]);
  });

  test('a dead-letter queue lists its sources, and admits those of its RedriveAllowPolicy', async () => {
    const { sqs, create, RedrivePolicy, dead, QueueUrl } = await open();
    const RedriveAllowPolicy = JSON.stringify({
      redrivePermission: 'byQueue',
      sourceQueueArns: [arn('mail')],
    });
    await sqs.setQueueAttributes({ QueueUrl: dead, Attributes: { RedriveAllowPolicy } });
    expect(await thrownBy(create('other', { RedrivePolicy }))).toBe('InvalidParameterValue');
    const mail = await create('mail', { RedrivePolicy });
    const list = (more) => sqs.listDeadLetterSourceQueues({ QueueUrl: dead, ...more });
    const first = await list({ MaxResults: 1 });
    expect([first.queueUrls, (await list({ NextToken: first.NextToken })).queueUrls]).toEqual([
      [QueueUrl],
      [mail],
    ]);
    expect((await list({ QueueUrl })).queueUrls).toEqual([]);
  });

  test('a move task keeps its pace, can be cancelled, and loses nothing when it fails', async () => {
    const { clock, sqs, create, dead, QueueUrl, kill, receive } = await open();
    const SourceArn = arn('dead');
    async function start(more) {
      const { TaskHandle } = await sqs.startMessageMoveTask({ SourceArn, ...more });
      await clock.settle();
      return TaskHandle;
    }
    const tasks = async (MaxResults) => (await sqs.listMessageMoveTasks({ SourceArn, MaxResults })).Results;
    const take = async (url) => bodies(await receive(url, { VisibilityTimeout: 600 })).join('');
    await kill('abcdefgh');

    const TaskHandle = await start({ MaxNumberOfMessagesPerSecond: 2 });
    expect(await thrownBy(start())).toBe('InvalidParameterValue');
    await clock.advance('1s');
    expect(await tasks()).toMatchObject([
      { TaskHandle, Status: 'RUNNING', ApproximateNumberOfMessagesToMove: 8 },
    ]);
    expect(await sqs.cancelMessageMoveTask({ TaskHandle })).toMatchObject({
      ApproximateNumberOfMessagesMoved: 4,
    });
    expect(await thrownBy(sqs.cancelMessageMoveTask({ TaskHandle }))).toBe('ResourceNotFoundException');
    await clock.advance('2s');
    expect(await take(QueueUrl)).toBe('abcd');

    const other = await create('other');
    await start({ DestinationArn: arn('other'), MaxNumberOfMessagesPerSecond: 1 });
    expect(await take(other)).toBe('e');
    await sqs.deleteQueue({ QueueUrl: other });
    await clock.advance('1s');
    await start();
    expect([await take(QueueUrl), await take(dead)]).toEqual(['fgh', '']);

    await sqs.sendMessage({ QueueUrl: dead, MessageBody: 'z' });
    await start();
    expect(await take(dead)).toBe('z');
    expect((await tasks(10)).map((task) => [task.Status, task.FailureReason, task.TaskHandle])).toEqual([
      ['FAILED', 'CouldNotDetermineMessageSource', undefined],
      ['COMPLETED', undefined, undefined],
      ['FAILED', 'AWS.SimpleQueueService.NonExistentQueue', undefined],
      ['CANCELLED', undefined, undefined],
    ]);
  });
});
