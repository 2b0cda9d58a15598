import { startAwsEndpoint } from 'gatun/aws';
import { virtualClock } from 'gatun/testing';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../support/stage.js';
import { onEachStore } from '../support/stores.js';
import { CREDENTIALS, clients, subscribedQueue } from './clients.js';
import { openEndpoint, thrownBy } from './endpoint.js';

const tag = (Key, Value = '') => ({ Key, Value });

onEachStore((store) => {
  test('changes that two servers make at once all hold', async () => {
    const place = { ...store.empty(), clock: virtualClock() };
    async function serve() {
      const endpoint = await startAwsEndpoint(await store.open(place), {
        port: 0,
        credentials: [CREDENTIALS],
      });
      onTestFinished(() => endpoint.close());
      return clients(endpoint.url);
    }
    const [one, other] = [await serve(), await serve()];
    for (const round of range(5)) {
      const Name = `orders${round}`;
      const creations = ['a', 'b'].map((DisplayName, index) =>
        [one, other][index].sns.createTopic({ Name, Attributes: { DisplayName } }),
      );
      expect((await Promise.all(creations.map(thrownBy))).toSorted()).toEqual([
        'InvalidParameterException',
        'nothing',
      ]);
      const { TopicArn } = await Promise.any(creations);
      const { QueueUrl, SubscriptionArn } = await subscribedQueue(one, TopicArn, `jobs${round}`);
      const ofTopic = { DisplayName: 'Orders', SignatureVersion: '2', DeliveryPolicy: '{"http":{}}' };
      const ofSubscription = {
        FilterPolicy: '{"a":[1]}',
        FilterPolicyScope: 'MessageBody',
        RedrivePolicy: '{}',
      };
      const setAll = (method, target, attributes) =>
        Object.entries(attributes).map(([AttributeName, AttributeValue], index) =>
          [one, other][index % 2].sns[method]({ ...target, AttributeName, AttributeValue }),
        );
      await Promise.all([
        ...setAll('setTopicAttributes', { TopicArn }, ofTopic),
        ...setAll('setSubscriptionAttributes', { SubscriptionArn }, ofSubscription),
        one.sns.tagResource({ ResourceArn: TopicArn, Tags: [tag('a')] }),
        other.sns.tagResource({ ResourceArn: TopicArn, Tags: [tag('b')] }),
      ]);
      expect((await one.sns.getTopicAttributes({ TopicArn })).Attributes).toMatchObject(ofTopic);
      expect((await one.sns.getSubscriptionAttributes({ SubscriptionArn })).Attributes).toMatchObject(
        ofSubscription,
      );
      expect((await one.sns.listTagsForResource({ ResourceArn: TopicArn })).Tags).toHaveLength(2);
      await one.sns.publish({ TopicArn, Message: '{"a":1}' });
      const [{ Body }] = (await one.sqs.receiveMessage({ QueueUrl })).Messages;
      expect(JSON.parse(Body).SignatureVersion).toBe('2');
    }
  });

  test('a topic and a subscription take what Terraform sets, and read back what it expects', async () => {
    const opened = await openEndpoint(store);
    const { sns } = opened;
    const { TopicArn } = await sns.createTopic({ Name: 'orders', Tags: [tag('team', 'shop')] });
    const set = (AttributeName, AttributeValue) =>
      sns.setTopicAttributes({ TopicArn, AttributeName, AttributeValue });
    for (const kind of ['Application', 'Firehose', 'HTTP', 'Lambda', 'SQS'])
      await set(`${kind}SuccessFeedbackSampleRate`, '0');
    const { Attributes } = await sns.getTopicAttributes({ TopicArn });
    expect(Attributes).toMatchObject({
      DisplayName: '',
      SubscriptionsDeleted: '0',
      SQSSuccessFeedbackSampleRate: '0',
    });
    expect(Attributes).not.toHaveProperty('Tags');
    expect(JSON.parse(Attributes.Policy).Statement).toEqual([
      {
        Sid: '__default_statement_ID',
        Effect: 'Allow',
        Principal: { AWS: '*' },
        Action: 'SNS:*',
        Resource: TopicArn,
      },
    ]);
    await sns.createTopic({
      Name: 'orders',
      Attributes: { SignatureVersion: '1' },
      Tags: [tag('team', 'shop')],
    });

    const ResourceArn = TopicArn;
    await sns.tagResource({ ResourceArn, Tags: [tag('team', '<é>'), tag('constructor'), tag('old')] });
    await sns.untagResource({ ResourceArn, TagKeys: ['old', 'none'] });
    const refusals = [
      ['InvalidParameterException', set('SignatureVersion', '3')],
      ['InvalidParameterException', set('SQSFailureFeedbackRoleArn', 'arn:aws:iam::000000000000:role/logs')],
      ['InvalidParameterException', set('Policy', '{"Statement":[{"Effect":"Deny"}]}')],
      [
        'NotFoundException',
        sns.setTopicAttributes({ TopicArn: `${TopicArn}x`, AttributeName: 'DisplayName' }),
      ],
      ['InvalidParameterException', sns.createTopic({ Name: 'orders', Tags: [tag('team', 'other')] })],
      ['InvalidParameterException', sns.tagResource({ ResourceArn, Tags: [tag('a'), tag('a')] })],
      [
        'TagLimitExceededException',
        sns.tagResource({ ResourceArn, Tags: range(49).map((each) => tag(`k${each}`)) }),
      ],
      ['ResourceNotFoundException', sns.tagResource({ ResourceArn: `${TopicArn}x`, Tags: [] })],
      ['ResourceNotFoundException', sns.listTagsForResource({ ResourceArn: `${TopicArn}x` })],
    ];
    expect(await Promise.all(refusals.map(([, call]) => thrownBy(call)))).toEqual(
      refusals.map(([name]) => name),
    );
    expect((await sns.listTagsForResource({ ResourceArn })).Tags).toEqual([
      tag('team', '<é>'),
      tag('constructor'),
    ]);

    const FilterPolicy = '{"kind":["paid"]}';
    const { SubscriptionArn } = await subscribedQueue(opened, TopicArn, 'jobs', { FilterPolicy });
    const again = (FilterPolicyScope) =>
      subscribedQueue(opened, TopicArn, 'jobs', { FilterPolicy, FilterPolicyScope });
    expect(await again('MessageAttributes')).toMatchObject({ SubscriptionArn });
    expect(await thrownBy(again('MessageBody'))).toBe('InvalidParameterException');
    await sns.setSubscriptionAttributes({
      SubscriptionArn,
      AttributeName: 'FilterPolicy',
      AttributeValue: '{}',
    });
    expect((await sns.getSubscriptionAttributes({ SubscriptionArn })).Attributes).toEqual({
      SubscriptionArn,
      TopicArn,
      Owner: '000000000000',
      Protocol: 'sqs',
      Endpoint: 'arn:aws:sqs:us-east-1:000000000000:jobs',
      RawMessageDelivery: 'false',
      PendingConfirmation: 'false',
      ConfirmationWasAuthenticated: 'true',
    });
  });
});
