import { hash } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { onEachStore } from '../support/stores.js';
import { openEndpoint } from './endpoint.js';
import { signedClient } from './signed-client.js';

onEachStore((store) => {
  test('SQS answers the Query protocol too', async () => {
    const { gatun, endpoint } = await openEndpoint(store);
    const client = signedClient(endpoint.url);
    onTestFinished(client.close);
    const path = '/000000000000/jobs';
    const call = (Action, input, at) => client.query('sqs', { Action, Version: '2012-11-05', ...input }, at);
    const onQueue = (action, input) => call(action, input, path);

    expect(
      await call('CreateQueue', {
        QueueName: 'jobs',
        'Attribute.1.Name': 'VisibilityTimeout',
        'Attribute.1.Value': 5,
        'Tag.1.Key': 'team',
        'Tag.1.Value': 'shop',
      }),
    ).toContain(`<CreateQueueResult><QueueUrl>${endpoint.url}${path}</QueueUrl></CreateQueueResult>`);
    expect(await call('ListQueueTags', { QueueUrl: path })).toContain(
      '<Tag><Key>team</Key><Value>shop</Value></Tag>',
    );
    expect(await onQueue('GetQueueAttributes', { AttributeName: 'VisibilityTimeout' })).toContain(
      '<Attribute><Name>VisibilityTimeout</Name><Value>5</Value></Attribute>',
    );

    const entry = 'SendMessageBatchRequestEntry.';
    const sent = await onQueue('SendMessageBatch', {
      [`${entry}1.Id`]: 'a',
      [`${entry}1.MessageBody`]: '<a>\r\n\u0085',
      [`${entry}1.DelaySeconds`]: 0,
      [`${entry}1.MessageAttribute.1.Name`]: 'kind',
      [`${entry}1.MessageAttribute.1.Value.DataType`]: 'String',
      [`${entry}1.MessageAttribute.1.Value.StringValue`]: 'paid',
      [`${entry}2.Id`]: 'b',
    });
    expect(sent).toMatch(
      /<SendMessageBatchResultEntry><Id>a<.*<BatchResultErrorEntry><Id>b<.*<SenderFault>true</,
    );
    await gatun.send('jobs', { payload: 'not in XML: \u0001' });
    const received = await onQueue('ReceiveMessage', {
      MaxNumberOfMessages: 10,
      'MessageAttributeName.1': 'All',
    });
    expect(received).toContain('<Body>&lt;a&gt;&#xD;\n\u0085</Body>');
    expect(received).toContain(
      '<MessageAttribute><Name>kind</Name><Value><DataType>String</DataType><StringValue>paid</StringValue></Value></MessageAttribute>',
    );
    expect(received).toContain(`\ufffd</Body><MD5OfBody>${hash('md5', 'not in XML: \ufffd')}<`);

    const codes = await Promise.all([
      call('GetQueueUrl', { QueueName: 'none' }),
      call('SendMessage', { MessageBody: 'x' }),
      call('Publish', {}),
      onQueue('DeleteMessageBatch', { Entries: '' }),
      onQueue('ReceiveMessage', { MaxNumberOfMessages: 'ten' }),
      onQueue('TagQueue', { 'Tag.1.Key': '__proto__' }),
      onQueue('SetQueueAttributes', { 'Attribute.1.Name.a': 'b', 'Attribute.2': 'c' }),
    ]);
    expect(codes.map((reply) => /<Code>(.*)<\/Code>/.exec(reply)?.[1])).toEqual([
      'AWS.SimpleQueueService.NonExistentQueue',
      'MissingParameter',
      'InvalidAction',
      'AWS.SimpleQueueService.EmptyBatchRequest',
      'InvalidParameterValue',
      'InvalidParameterValue',
      'InvalidAttributeName',
    ]);
  });
});
