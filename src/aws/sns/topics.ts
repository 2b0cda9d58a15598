import { z } from 'zod';
import { invalid, notFound } from '../../basics/errors.js';
import { fields, validate } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import type { TopicSummary } from '../../topics/types.js';
import {
  type AttributeValues,
  attributesSchema,
  attributeValuesSchema,
  checkPolicy,
  flag,
  unsupported,
  withoutUnset,
} from '../attribute-values.js';
import { checkNewName, isFifo, nameInArn } from '../names.js';
import { action } from '../service.js';
import { effectiveTopicPolicy } from './delivery-policy.js';
import { SNS_HTTP } from './http-provider.js';
import { isHttp, snsOf } from './notification.js';
import { allSubscriptions, deliverPublished, saveSubscription } from './stored-subscription.js';

export const PAGE = 100;
export const MAX_MESSAGE_BYTES = 256 * 1024;

const topicAttributes = attributesSchema({
  DisplayName: z.string().max(100),
  Policy: z.string(),
  DeliveryPolicy: z.string(),
  FifoTopic: flag,
  ContentBasedDeduplication: flag,
  FifoThroughputScope: z.enum(['Topic', 'MessageGroup']),
  MaximumMessageSize: unsupported(String(MAX_MESSAGE_BYTES)),
  KmsMasterKeyId: unsupported(),
  TracingConfig: unsupported('PassThrough'),
});

export async function findTopic(gatun: Gatun, arn: string): Promise<TopicSummary> {
  const name = nameInArn('topic', arn, 'TopicArn');
  const topic = await gatun.getTopic(name);
  if (!topic) throw notFound('topic', name);
  return topic;
}

/** A topic's attributes are its metadata. */
function changed(name: string, current: AttributeValues, changes: AttributeValues): AttributeValues {
  const { FifoTopic = String(isFifo(name)), ...given } = validate(topicAttributes, changes, 'Attributes');
  if (FifoTopic !== String(isFifo(name))) throw invalid('FifoTopic', 'cannot be changed');
  if (!isFifo(name) && (given.ContentBasedDeduplication === 'true' || given.FifoThroughputScope)) {
    throw invalid('Attributes', 'deduplication is for FIFO topics only');
  }
  checkPolicy(given.Policy);
  effectiveTopicPolicy(given.DeliveryPolicy);
  return withoutUnset({ ...current, ...given });
}

export const topicActions = {
  CreateTopic: action(
    fields({ Name: z.string(), Attributes: attributeValuesSchema, Tags: z.unknown().optional() }),
    async ({ gatun, names }, { Name, Attributes }) => {
      checkNewName(Name, 256, Attributes.FifoTopic?.toLowerCase() === 'true', 'Name');
      const metadata = changed(Name, {}, Attributes);
      const existing = (await gatun.getTopic(Name))?.metadata;
      if (!existing) await gatun.createTopic(Name, { metadata });
      else if (Object.entries(metadata).some(([name, value]) => (existing[name] ?? 'false') !== value)) {
        throw invalid('Attributes', 'Topic already exists with different attributes');
      }
      return { TopicArn: names.topicArn(Name) };
    },
  ),

  DeleteTopic: action(fields({ TopicArn: z.string() }), async ({ gatun }, { TopicArn }) => {
    const name = nameInArn('topic', TopicArn, 'TopicArn');
    const topic = await gatun.getTopic(name);
    if (!topic) return undefined;
    for (const { provider } of topic.cohorts) await deliverPublished(gatun, name, provider);
    await gatun.deleteTopic(name);
    return undefined;
  }),

  ListTopics: action(
    fields({ NextToken: z.string().optional() }),
    async ({ gatun, names }, { NextToken }) => {
      const { items, next } = await gatun.listTopics({ limit: PAGE, cursor: NextToken || undefined });
      return { Topics: items.map(({ name }) => ({ TopicArn: names.topicArn(name) })), NextToken: next };
    },
  ),

  GetTopicAttributes: action(fields({ TopicArn: z.string() }), async ({ gatun, names }, { TopicArn }) => {
    const { name, metadata, subscribers, cohorts } = await findTopic(gatun, TopicArn);
    let pending = 0;
    if (cohorts.some(({ provider }) => gatun.providers[provider]?.adapter.type === SNS_HTTP)) {
      for await (const subscription of allSubscriptions(gatun, name))
        if (snsOf(subscription)?.pending) pending++;
    }
    const Attributes = withoutUnset({
      ...(isFifo(name) && { FifoTopic: 'true', ContentBasedDeduplication: 'false' }),
      ...metadata,
      TopicArn: names.topicArn(name),
      Owner: names.accountId,
      SubscriptionsConfirmed: subscribers - pending,
      SubscriptionsPending: pending,
      EffectiveDeliveryPolicy: JSON.stringify({ http: effectiveTopicPolicy(metadata.DeliveryPolicy) }),
    });
    return { Attributes };
  }),

  SetTopicAttributes: action(
    fields({ TopicArn: z.string(), AttributeName: z.string(), AttributeValue: z.string().default('') }),
    async ({ gatun }, { TopicArn, AttributeName, AttributeValue }) => {
      const { name, metadata: before } = await findTopic(gatun, TopicArn);
      const metadata = changed(name, before, { [AttributeName]: AttributeValue });
      await gatun.createTopic(name, { metadata });
      if (AttributeName !== 'DeliveryPolicy') return undefined;
      // Each HTTP subscription holds the retry policy and the rate that result for it.
      for await (const subscription of allSubscriptions(gatun, name)) {
        const sns = snsOf(subscription);
        if (isHttp(sns)) await saveSubscription(gatun, { name, metadata }, subscription, sns);
      }
      return undefined;
    },
  ),
};
