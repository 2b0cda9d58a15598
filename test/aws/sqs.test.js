import { hash } from 'node:crypto';
import { paginateListQueues } from '@aws-sdk/client-sqs';
import { queue } from 'gatun';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { onEachStore } from '../support/stores.js';
import { arn, bodies, openEndpoint, text, thrownBy } from './endpoint.js';

onEachStore((store) => {
  async function open(QueueName = 'jobs', Attributes = {}, config = {}) {
    const opened = await openEndpoint(store, config);
    return { ...opened, QueueUrl: (await opened.sqs.createQueue({ QueueName, Attributes })).QueueUrl };
  }

  test('a message keeps its body and attributes, and is hidden, extended and deleted', async () => {
    const { gatun, clock, sqs, QueueUrl, receive } = await open('jobs', { VisibilityTimeout: '10' });
    const MessageAttributes = {
      'order.total': { DataType: 'Number.euro', StringValue: '1.50' },
      'order.note': text('größer'),
      'größe.øl': text('XL'),
      image: { DataType: 'Binary', BinaryValue: Uint8Array.of(0, 255) },
    };
    const MessageBody = '{ "big": 12345678901234567890, "text": "<é😀>" }';
    const sent = await sqs.sendMessage({
      QueueUrl,
      MessageBody,
      MessageAttributes,
      MessageSystemAttributes: { AWSTraceHeader: text('Root=1') },
    });
    const [message] = await receive(QueueUrl);
    expect(message).toMatchObject({
      MessageId: sent.MessageId,
      Body: MessageBody,
      MessageAttributes,
      MD5OfMessageAttributes: sent.MD5OfMessageAttributes,
      Attributes: {
        ApproximateReceiveCount: '1',
        SentTimestamp: String(clock.now()),
        AWSTraceHeader: 'Root=1',
      },
    });

    await sqs.changeMessageVisibility({
      QueueUrl,
      ReceiptHandle: message.ReceiptHandle,
      VisibilityTimeout: 60,
    });
    await clock.advance('59s');
    expect(await receive(QueueUrl)).toEqual([]);
    await clock.advance('1s');
    const [again] = await receive(QueueUrl, {
      MessageAttributeNames: ['order.*'],
      MessageSystemAttributeNames: [],
      AttributeNames: ['ApproximateReceiveCount'],
    });
    expect(Object.keys(again.MessageAttributes)).toEqual(['order.total', 'order.note']);
    expect(again.Attributes).toEqual({ ApproximateReceiveCount: '2' });

    expect((await gatun.get(sent.MessageId)).state).toBe('sending');
    await sqs.deleteMessage({ QueueUrl, ReceiptHandle: again.ReceiptHandle });
    expect((await gatun.status()).providers.jobs).toMatchObject({ type: 'queue', counts: { sent: 1 } });
  });

  test('a MessageId is a UUID, which the native API takes too', async () => {
    const { gatun, sns, sqs, QueueUrl } = await open();
    const { TopicArn } = await sns.createTopic({ Name: 'orders' });
    await sns.subscribe({ TopicArn, Protocol: 'sqs', Endpoint: arn('jobs') });
    const { MessageId: sent } = await sqs.sendMessage({ QueueUrl, MessageBody: 'sent' });
    const { MessageId: published } = await sns.publish({ TopicArn, Message: 'published' });
    for (const id of [sent, published]) expect(z.uuidv4().parse(id)).toBe(id);
    await gatun.countQueue('jobs');

    expect(await gatun.get(sent.toUpperCase())).toMatchObject({
      id: expect.stringMatching(/^msg_/),
      payload: 'sent',
    });
    expect(await gatun.get(published)).toBeUndefined();
    expect(await gatun.getPublication(published)).toMatchObject({ topic: 'orders' });
    expect(await gatun.cancel({ publicationId: published })).toEqual({ cancelled: 1 });
    expect(await gatun.cancel(sent)).toEqual({ cancelled: 1 });

    await gatun.subscribe('events', { provider: 'jobs', owner: 'acme' });
    await gatun.publish('events', { group: 'acme', payload: 'owned' });
    const [{ MessageId: owned, ReceiptHandle }] = (await sqs.receiveMessage({ QueueUrl })).Messages;
    expect(z.guid().parse(owned)).toBe(owned);
    await sqs.deleteMessage({ QueueUrl, ReceiptHandle });
    expect(await gatun.get(owned)).toMatchObject({ payload: 'owned', state: 'sent' });
  });

  test('the MD5 of attributes follows the bytes that AWS documents', async () => {
    const { sqs, QueueUrl } = await open();
    const MessageAttributes = { b: { DataType: 'Binary', BinaryValue: Uint8Array.of(7) }, a: text('é') };
    const bytes = Buffer.from(
      '\0\0\0\x01a\0\0\0\x06String\x01\0\0\0\x02\xc3\xa9\0\0\0\x01b\0\0\0\x06Binary\x02\0\0\0\x01\x07',
      'latin1',
    );
    const sent = await sqs.sendMessage({ QueueUrl, MessageBody: 'x', MessageAttributes });
    expect(sent.MD5OfMessageAttributes).toBe(hash('md5', bytes));
  });

  test('delays, counts, retention, the lane attribute and purging', async () => {
    const { clock, sqs, QueueUrl, receive } = await open('jobs', {
      DelaySeconds: '5',
      MessageRetentionPeriod: '60',
    });
    const { Successful, Failed } = await sqs.sendMessageBatch({
      QueueUrl,
      Entries: [
        { Id: 'a', MessageBody: 'usual' },
        { Id: 'b', MessageBody: 'late', DelaySeconds: 30 },
        { Id: 'c', MessageBody: 'now', DelaySeconds: 0 },
        {
          Id: 'd',
          MessageBody: 'urgent',
          DelaySeconds: 0,
          MessageAttributes: { 'gatun.lane': text('urgent') },
        },
        { Id: 'e', MessageBody: 'bad', MessageAttributes: { 'gatun.lane': text('fast') } },
      ],
    });
    expect([Successful.length, Failed]).toMatchObject([
      4,
      [{ Id: 'e', Code: 'InvalidParameterValue', SenderFault: true }],
    ]);
    expect(bodies(await receive(QueueUrl, { MaxNumberOfMessages: 1 }))).toEqual(['urgent']);
    expect((await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] })).Attributes).toMatchObject({
      ApproximateNumberOfMessages: '1',
      ApproximateNumberOfMessagesDelayed: '2',
      ApproximateNumberOfMessagesNotVisible: '1',
    });
    await clock.advance('5s');
    expect(bodies(await receive(QueueUrl))).toEqual(['now', 'usual']);
    await clock.advance('70s');
    expect(bodies(await receive(QueueUrl))).toEqual(['late']);
    await sqs.sendMessage({ QueueUrl, MessageBody: 'purged' });
    await sqs.purgeQueue({ QueueUrl });
    await clock.advance('5s');
    expect(await receive(QueueUrl)).toEqual([]);
  });

  test("a long poll waits for the queue's own time, and ends empty when the server stops", async () => {
    const { gatun, endpoint, sqs, QueueUrl, receive } = await open('jobs', {
      ReceiveMessageWaitTimeSeconds: '20',
    });
    const polls = vi.spyOn(gatun, 'receive');
    const waiting = receive(QueueUrl);
    await expect.poll(() => polls.mock.calls).toMatchObject([['jobs', { wait: 20_000 }]]);
    await sqs.sendMessage({ QueueUrl, MessageBody: 'hello' });
    expect(bodies(await waiting)).toEqual(['hello']);

    const cutShort = receive(QueueUrl);
    await expect.poll(() => polls.mock.calls).toHaveLength(2);
    await endpoint.close();
    expect(await cutShort).toEqual([]);
  });

  test('a message moves to the dead-letter queue under its own id', async () => {
    const { sqs, QueueUrl: dead, receive } = await open('dead');
    const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: arn('dead'), maxReceiveCount: '2' });
    const { QueueUrl } = await sqs.createQueue({
      QueueName: 'jobs',
      Attributes: { RedrivePolicy, VisibilityTimeout: '0' },
    });
    const MessageAttributes = { kind: text('poison') };
    const { MessageId } = await sqs.sendMessage({ QueueUrl, MessageBody: 'x', MessageAttributes });
    for (const expected of [1, 1, 0]) expect(await receive(QueueUrl)).toHaveLength(expected);
    expect(await receive(dead)).toMatchObject([
      { MessageId, MessageAttributes, Attributes: { DeadLetterQueueSourceArn: arn('jobs') } },
    ]);
  });

  test('FIFO groups keep their order, and a repeat is dropped for five minutes', async () => {
    const { clock, sqs, QueueUrl, receive } = await open('jobs.fifo', {
      FifoQueue: 'true',
      ContentBasedDeduplication: 'true',
    });
    const send = (MessageBody, MessageDeduplicationId) =>
      sqs.sendMessage({ QueueUrl, MessageBody, MessageGroupId: MessageBody[0], MessageDeduplicationId });
    async function takeAll() {
      const messages = await receive(QueueUrl);
      expect(await receive(QueueUrl)).toEqual([]);
      await sqs.deleteMessageBatch({
        QueueUrl,
        Entries: messages.map(({ MessageId: Id, ReceiptHandle }) => ({ Id, ReceiptHandle })),
      });
      return bodies(messages);
    }
    const first = await send('a1', 'key');
    expect((await send('c1', 'key')).MessageId).toBe(first.MessageId);
    for (const body of ['a2', 'a2', 'b1']) await send(body);
    expect(await takeAll()).toEqual(['a1', 'a2', 'b1']);
    await clock.advance('299s');
    await send('a2');
    expect(await receive(QueueUrl)).toEqual([]);
    await clock.advance('1s');
    expect((await send('a2')).SequenceNumber > first.SequenceNumber).toBe(true);
    expect(await takeAll()).toEqual(['a2']);
    expect(await thrownBy(sqs.sendMessage({ QueueUrl, MessageBody: 'x' }))).toBe('MissingParameter');
  });

  test('a FIFO receive takes several of a group, which then gives nobody more until they are all done', async () => {
    const { clock, sqs, QueueUrl, receive } = await open('jobs.fifo', { FifoQueue: 'true' });
    for (const MessageBody of '12345')
      await sqs.sendMessage({
        QueueUrl,
        MessageBody,
        MessageGroupId: 'a',
        MessageDeduplicationId: MessageBody,
      });
    const three = () => receive(QueueUrl, { MaxNumberOfMessages: 3 });
    const remove = ({ ReceiptHandle }) => sqs.deleteMessage({ QueueUrl, ReceiptHandle });
    const taken = (await Promise.all([three(), three(), three()])).sort((a, b) => b.length - a.length);
    expect(taken.map(bodies)).toEqual([['1', '2', '3'], [], []]);
    await remove(taken[0][0]);
    expect(await three()).toEqual([]);
    await clock.advance('30s');
    const again = await three();
    expect(bodies(again)).toEqual(['2', '3', '4']);
    await Promise.all(again.map(remove));
    expect(bodies(await three())).toEqual(['5']);
  });

  test("what a native sender puts under this endpoint's own keys cannot fail a receive", async () => {
    const { gatun, QueueUrl, receive } = await open();
    const options = [
      { attributes: { a: 1 } },
      { attributes: null },
      { attributes: { a: { Type: 'String' } } },
    ];
    for (const sqs of options) await gatun.send('jobs', { payload: 'sent', options: { sqs } });
    await gatun.subscribe('orders', { provider: 'jobs', data: { sns: true } });
    for (const extras of ['{"exact":{"a":null}}', '{"texts":{"undefined":1}}'])
      await gatun.publish('orders', { payload: 'published', attributes: { 'AWS.SNS': extras } });
    expect(bodies(await receive(QueueUrl)).sort()).toEqual([
      'published',
      'published',
      'sent',
      'sent',
      'sent',
    ]);
  });

  test("queues are made, changed, listed and deleted, and the config's own can be used", async () => {
    const { gatun, sqs, QueueUrl, receive } = await open(
      'jobs',
      { VisibilityTimeout: '5' },
      { providers: { native: queue() } },
    );
    expect(
      await sqs.createQueue({ QueueName: 'jobs', Attributes: { VisibilityTimeout: '5', DelaySeconds: '0' } }),
    ).toMatchObject({ QueueUrl });
    const Policy = JSON.stringify({
      Statement: [{ Effect: 'Allow', Principal: { Service: 'sns.amazonaws.com' } }],
    });
    await sqs.setQueueAttributes({ QueueUrl, Attributes: { Policy, DelaySeconds: '3' } });
    const AttributeNames = ['Policy', 'DelaySeconds', 'VisibilityTimeout', 'MessageRetentionPeriod'];
    expect((await sqs.getQueueAttributes({ QueueUrl, AttributeNames })).Attributes).toEqual({
      Policy,
      DelaySeconds: '3',
      VisibilityTimeout: '5',
      MessageRetentionPeriod: '345600',
    });

    await sqs.createQueue({ QueueName: 'mail' });
    const pages = [];
    for await (const { QueueUrls } of paginateListQueues({ client: sqs, pageSize: 2 }, {}))
      pages.push(QueueUrls.map((url) => url.split('/').at(-1)));
    expect(pages).toEqual([['jobs', 'mail'], ['native']]);
    await sqs.deleteQueue({ QueueUrl });
    expect((await sqs.listQueues({ QueueNamePrefix: 'j' })).QueueUrls).toBeUndefined();

    await gatun.send('native', { payload: { total: 1 } });
    expect(bodies(await receive((await sqs.getQueueUrl({ QueueName: 'native' })).QueueUrl))).toEqual([
      '{"total":1}',
    ]);
  });

  test("errors become the SDK's typed exceptions", async () => {
    const { sqs, QueueUrl } = await open('jobs', { MaximumMessageSize: '1024' });
    const set = (Attributes) => sqs.setQueueAttributes({ QueueUrl, Attributes });
    const send = (more) => sqs.sendMessage({ QueueUrl, MessageBody: 'x', ...more });
    const batch = (ids, MessageBody = 'x') =>
      sqs.sendMessageBatch({ QueueUrl, Entries: ids.map((Id) => ({ Id, MessageBody })) });
    const cases = [
      ['QueueDoesNotExist', sqs.getQueueUrl({ QueueName: 'none' })],
      ['QueueDoesNotExist', sqs.receiveMessage({ QueueUrl: `${QueueUrl}x`, WaitTimeSeconds: 1 })],
      ['QueueNameExists', sqs.createQueue({ QueueName: 'jobs', Attributes: { DelaySeconds: '1' } })],
      ['InvalidParameterValue', sqs.createQueue({ QueueName: 'a.fifo' })],
      ['InvalidAttributeName', set({ Colour: 'red' })],
      ['InvalidAttributeValue', set({ VisibilityTimeout: '43201' })],
      ['InvalidAttributeValue', set({ KmsMasterKeyId: 'alias/key' })],
      ['InvalidAttributeValue', set({ Policy: '{"Statement":[{"Effect":"Deny"}]}' })],
      ['InvalidParameterValue', set({ RedrivePolicy: JSON.stringify({ deadLetterTargetArn: arn('none') }) })],
      ['InvalidParameterValue', send({ MessageBody: 'x'.repeat(1025) })],
      ['InvalidParameterValue', send({ MessageDeduplicationId: 'a' })],
      [
        'InvalidParameterValue',
        send({ MessageAttributes: { n: { DataType: 'Number', StringValue: 'one' } } }),
      ],
      ['InvalidMessageContents', send({ MessageBody: '\0' })],
      ['InvalidParameterValue', sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 11 })],
      ['ReceiptHandleIsInvalid', sqs.deleteMessage({ QueueUrl, ReceiptHandle: 'junk' })],
      ['EmptyBatchRequest', batch([])],
      ['TooManyEntriesInBatchRequest', batch([...'abcdefghijk'])],
      ['BatchEntryIdsNotDistinct', batch(['a', 'a'])],
      ['InvalidBatchEntryId', batch(['a b'])],
      ['BatchRequestTooLong', batch(['a', 'b'], 'x'.repeat(600_000))],
      ['UnsupportedOperation', sqs.removePermission({ QueueUrl, Label: 'a' })],
      ['MissingParameter', sqs.createQueue({})],
      ['MissingParameter', sqs.setQueueAttributes({ QueueUrl })],
      ['MissingParameter', sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle: 'junk' })],
      ['InvalidAttributeName', set({ DeduplicationScope: 'queue' })],
      ['InvalidParameterValue', set({ RedrivePolicy: '{"deadLetterTargetArn":"jobs"}' })],
      ['InvalidParameterValue', set({ RedriveAllowPolicy: '{"redrivePermission":"byQueue"}' })],
      ['InvalidParameterValue', send({ MessageAttributes: { a: text('\0') } })],
      ['InvalidParameterValue', send({ MessageAttributes: { 'a§': text('a') } })],
      ['InvalidParameterValue', sqs.tagQueue({ QueueUrl, Tags: { 'aws:a': 'b' } })],
      ['QueueDoesNotExist', sqs.listQueueTags({ QueueUrl: 'none' })],
      ['QueueDoesNotExist', sqs.deleteQueue({ QueueUrl: 'no such' })],
      ['InvalidParameterValue', sqs.startMessageMoveTask({ SourceArn: arn('jobs') })],
      ['ResourceNotFoundException', sqs.listMessageMoveTasks({ SourceArn: arn('none') })],
      ['InvalidParameterValue', sqs.cancelMessageMoveTask({ TaskHandle: 'junk' })],
    ];
    expect(await Promise.all(cases.map(([, call]) => thrownBy(call)))).toEqual(cases.map(([name]) => name));
  });

  test('on a standard queue any handle deletes, and one that is out of date changes no visibility', async () => {
    const { clock, sqs, QueueUrl, receive } = await open();
    const other = await sqs.createQueue({ QueueName: 'mail' });
    await sqs.sendMessage({ QueueUrl, MessageBody: 'slow' });
    const [{ ReceiptHandle }] = await receive(QueueUrl);
    const change = (VisibilityTimeout) =>
      sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout });
    await clock.advance('30s');
    await change(60);
    expect(await receive(QueueUrl)).toHaveLength(1);
    await change(0);
    expect(await receive(QueueUrl)).toEqual([]);

    expect(await thrownBy(sqs.deleteMessage({ ...other, ReceiptHandle }))).toBe('ReceiptHandleIsInvalid');
    const fromAnotherDatabase = ReceiptHandle.replace(/^msg_.{8}/, 'msg_abcdefgh');
    await sqs.deleteMessage({ QueueUrl, ReceiptHandle: fromAnotherDatabase });
    await clock.advance('30s');
    expect(await receive(QueueUrl)).toHaveLength(1);

    for (const _ of ['deleted', 'deleted again']) await sqs.deleteMessage({ QueueUrl, ReceiptHandle });
    await clock.advance('30s');
    expect(await receive(QueueUrl)).toEqual([]);
    expect(await thrownBy(change(1))).toBe('InvalidParameterValue');
  });

  test('a FIFO queue refuses a late handle, fills from one group first, and forgets what was purged', async () => {
    const { clock, sqs, QueueUrl, receive } = await open('jobs.fifo', {
      FifoQueue: 'true',
      ContentBasedDeduplication: 'true',
    });
    const send = (MessageBody) => sqs.sendMessage({ QueueUrl, MessageBody, MessageGroupId: MessageBody[0] });
    const remove = ({ ReceiptHandle }) => thrownBy(sqs.deleteMessage({ QueueUrl, ReceiptHandle }));
    await send('a1');
    const [late] = await receive(QueueUrl);
    await clock.advance('30s');
    expect(await remove(late)).toBe('InvalidParameterValue');
    const [current] = await receive(QueueUrl);
    expect([await remove(late), await remove(current), await remove(current)]).toEqual([
      'InvalidParameterValue',
      'nothing',
      'nothing',
    ]);

    const all = [...'123456'].flatMap((n) => [...'bcde'].map((group) => group + n));
    for (const body of all) await send(body);
    await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] });
    expect(bodies(await receive(QueueUrl)).join(' ')).toBe('b1 b2 b3 b4 b5 b6 c1 c2 c3 c4');
    expect(bodies(await receive(QueueUrl, { MaxNumberOfMessages: 3 })).join(' ')).toBe('d1 d2 d3');

    await sqs.purgeQueue({ QueueUrl });
    for (const body of ['b1', 'e1']) await send(body);
    expect(bodies(await receive(QueueUrl))).toEqual(['b1', 'e1']);
  });

  test('an entry with bad attributes or FIFO parameters refuses its whole batch', async () => {
    const { sqs, QueueUrl, receive } = await open('jobs.fifo', { FifoQueue: 'true' });
    const good = { Id: 'a', MessageBody: 'good', MessageGroupId: 'g', MessageDeduplicationId: 'a' };
    const batch = (change) =>
      sqs.sendMessageBatch({ QueueUrl, Entries: [good, { ...good, Id: 'b', ...change }] });
    for (const change of [
      { MessageGroupId: undefined },
      { MessageDeduplicationId: undefined },
      { MessageAttributes: { n: { DataType: 'Number', StringValue: 'one' } } },
    ])
      expect(await thrownBy(batch(change))).toBe('InvalidParameterValue');
    expect(await receive(QueueUrl)).toEqual([]);
    expect((await batch({ MessageBody: '\0' })).Failed).toMatchObject([
      { Id: 'b', Code: 'InvalidMessageContents' },
    ]);
    expect(bodies(await receive(QueueUrl))).toEqual(['good']);
  });

  test('changes that are made at once all hold, and what Terraform sets is read back', async () => {
    const { sqs } = await openEndpoint(store);
    const Attributes = {
      SqsManagedSseEnabled: 'true',
      KmsDataKeyReusePeriodSeconds: '600',
      MaximumMessageSize: '262144',
    };
    const { QueueUrl } = await sqs.createQueue({
      QueueName: 'jobs',
      Attributes,
      tags: { team: 'shop', old: '' },
    });
    expect((await sqs.listQueueTags({ QueueUrl })).Tags).toEqual({ team: 'shop', old: '' });
    const changes = { DelaySeconds: '1', VisibilityTimeout: '2', ReceiveMessageWaitTimeSeconds: '3' };
    await Promise.all([
      ...Object.entries(changes).map(([name, value]) =>
        sqs.setQueueAttributes({ QueueUrl, Attributes: { [name]: value } }),
      ),
      sqs.tagQueue({ QueueUrl, Tags: { stage: 'live' } }),
      sqs.untagQueue({ QueueUrl, TagKeys: ['old'] }),
    ]);
    expect((await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] })).Attributes).toMatchObject({
      ...Attributes,
      ...changes,
    });
    expect((await sqs.listQueueTags({ QueueUrl })).Tags).toEqual({ team: 'shop', stage: 'live' });

    const create = (DelaySeconds) =>
      thrownBy(sqs.createQueue({ QueueName: 'mail', Attributes: { DelaySeconds } }));
    expect((await Promise.all([create('1'), create('2')])).sort()).toEqual(['QueueNameExists', 'nothing']);
  });

  test('a new retention period applies to the backlog', async () => {
    const { gatun, clock, sns, sqs, QueueUrl, receive } = await open('jobs', {
      MessageRetentionPeriod: '60',
    });
    const retain = (MessageRetentionPeriod) =>
      sqs.setQueueAttributes({ QueueUrl, Attributes: { MessageRetentionPeriod } });
    const peek = async () => bodies(await receive(QueueUrl, { VisibilityTimeout: 0 })).sort();
    const { TopicArn } = await sns.createTopic({ Name: 'orders' });
    await sns.subscribe({
      TopicArn,
      Protocol: 'sqs',
      Endpoint: arn('jobs'),
      Attributes: { RawMessageDelivery: 'true' },
    });
    await sqs.sendMessage({ QueueUrl, MessageBody: 'received' });
    await receive(QueueUrl, { VisibilityTimeout: 100 });
    await sns.publish({ TopicArn, Message: 'published' });
    await sqs.sendMessage({ QueueUrl, MessageBody: 'sent' });
    await gatun.send('jobs', { payload: 'with its own ttl', ttl: '90s' });
    await clock.advance('59s');
    await retain('3600');
    await clock.advance('61s');
    await sqs.sendMessage({ QueueUrl, MessageBody: 'young' });
    expect(await peek()).toEqual(['published', 'received', 'sent', 'young']);
    await retain('100');
    expect(await peek()).toEqual(['young']);
  });

  test('X-Amzn-Trace-Id becomes AWSTraceHeader', async () => {
    const { sqs, QueueUrl, receive } = await open();
    const addHeader = (next) => (args) => {
      args.request.headers['x-amzn-trace-id'] = 'Root=1-abc';
      return next(args);
    };
    sqs.middlewareStack.add(addHeader, { step: 'build' });
    await sqs.sendMessage({ QueueUrl, MessageBody: 'x' });
    expect(await receive(QueueUrl)).toMatchObject([{ Attributes: { AWSTraceHeader: 'Root=1-abc' } }]);
  });
});
