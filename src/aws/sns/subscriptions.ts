import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { found, invalid, notFound } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import { PROTOCOLS } from '../../topics/protocol-texts.js';
import type { Subscription } from '../../topics/types.js';
import { type AttributeValues, attributeValuesSchema, flag, withoutUnset } from '../attribute-values.js';
import { type Names, nameInArn } from '../names.js';
import { action, type Context } from '../service.js';
import { askToConfirm, newToken } from './confirmation.js';
import { deliverPublished } from './deliver-published.js';
import { effectivePolicy } from './delivery-policy.js';
import { type SnsSubscription, snsOf } from './notification.js';
import { addSubscription, changedAttributes, changeSubscription } from './stored-subscription.js';
import { endpointOf, type Target, targetOf } from './target.js';
import { findTopic, PAGE } from './topics.js';

async function findSubscription({ gatun, names }: Context, arn: string) {
  const id = nameInArn('subscription', arn, 'SubscriptionArn');
  const subscription = await gatun.getSubscription(id);
  if (!subscription) throw notFound('subscription', id);
  return { subscription, topic: await findTopic(gatun, names.topicArn(subscription.topic)) };
}

/** Those made through Gatun's own API get messages too, so they are listed, under the protocol `gatun`. */
function describe(names: Names, subscription: Subscription) {
  return {
    SubscriptionArn: names.subscriptionArn(subscription),
    TopicArn: names.topicArn(subscription.topic),
    Owner: names.accountId,
    Protocol: snsOf(subscription)?.protocol ?? 'gatun',
    Endpoint: endpointOf(names, subscription),
  };
}

async function list({ gatun, names }: Context, topic: string | undefined, cursor: string | undefined) {
  const { items, next } = await gatun.listSubscriptions({
    topic,
    state: 'active',
    limit: PAGE,
    cursor: cursor || undefined,
  });
  const Subscriptions = items.map((subscription) => ({
    ...describe(names, subscription),
    ...(snsOf(subscription)?.pending && { SubscriptionArn: 'PendingConfirmation' }),
  }));
  return { Subscriptions, NextToken: next };
}

/** Gives a subscription that exists the credentials and URL of `fresh`, and its token unless it is confirmed and active. */
async function subscribeAgain(
  gatun: Gatun,
  id: string,
  { headers }: Target,
  fresh: SnsSubscription,
  given: AttributeValues,
): Promise<boolean> {
  const existing = found(await gatun.getSubscription(id), 'subscription', id);
  const { attributes } = snsOf(existing) ?? {};
  if (
    !attributes ||
    !isDeepStrictEqual(changedAttributes(attributes, {}), changedAttributes(attributes, given))
  ) {
    throw invalid('Attributes', 'Subscription already exists with different attributes');
  }
  const { url, user, pending, token } = fresh;
  const isActive = existing.state === 'active';
  let isPending = false;
  const change = (current: SnsSubscription) => {
    const next = { ...current, url, user, ...((current.pending || !isActive) && { pending, token }) };
    isPending = next.pending === true;
    return next;
  };
  await changeSubscription(gatun, existing, change, {
    headers: headers ?? null,
    ...(existing.state === 'gone' && { enabled: true }),
  });
  return isPending;
}

export const subscriptionActions = {
  Subscribe: action(
    fields({
      TopicArn: z.string(),
      Protocol: z.enum(PROTOCOLS, 'only sqs, http and https are supported'),
      Endpoint: z.string(),
      Attributes: attributeValuesSchema,
      ReturnSubscriptionArn: flag.optional(),
    }),
    async (context, { TopicArn, Protocol: protocol, Endpoint, Attributes, ReturnSubscriptionArn }) => {
      const { gatun, names } = context;
      const { name: topic } = await findTopic(gatun, TopicArn);
      const attributes = changedAttributes({}, Attributes);
      const target = await targetOf(gatun, topic, protocol, Endpoint);
      const { secret, token } = newToken(gatun);
      const sns: SnsSubscription = {
        protocol,
        topicArn: names.topicArn(topic),
        url: names.url,
        attributes,
        user: target.user,
        ...(protocol !== 'sqs' && { pending: true, token }),
      };
      const { id, existed } = await addSubscription(gatun, topic, target, sns);
      const pending = existed ? await subscribeAgain(gatun, id, target, sns, Attributes) : sns.pending;
      if (pending) await askToConfirm(gatun, id, secret);
      const isNamed = !pending || ReturnSubscriptionArn === 'true';
      return { SubscriptionArn: isNamed ? names.subscriptionArn({ topic, id }) : 'pending confirmation' };
    },
  ),

  Unsubscribe: action(fields({ SubscriptionArn: z.string() }), async ({ gatun }, { SubscriptionArn }) => {
    const subscription = await gatun.getSubscription(
      nameInArn('subscription', SubscriptionArn, 'SubscriptionArn'),
    );
    if (!subscription) return undefined;
    await deliverPublished(gatun, subscription.topic, [subscription.provider]);
    await gatun.unsubscribe(subscription.topic, subscription.id);
    return undefined;
  }),

  ListSubscriptions: action(fields({ NextToken: z.string().optional() }), (context, { NextToken }) =>
    list(context, undefined, NextToken),
  ),

  ListSubscriptionsByTopic: action(
    fields({ TopicArn: z.string(), NextToken: z.string().optional() }),
    async (context, { TopicArn, NextToken }) =>
      list(context, (await findTopic(context.gatun, TopicArn)).name, NextToken),
  ),

  GetSubscriptionAttributes: action(
    fields({ SubscriptionArn: z.string() }),
    async (context, { SubscriptionArn }) => {
      const { subscription, topic } = await findSubscription(context, SubscriptionArn);
      const {
        protocol = 'sqs',
        attributes = {},
        pending,
        authenticated = protocol === 'sqs',
      } = snsOf(subscription) ?? {};
      const policy =
        protocol === 'sqs'
          ? undefined
          : effectivePolicy(attributes.DeliveryPolicy, topic.metadata.DeliveryPolicy);
      const Attributes = withoutUnset({
        ...attributes,
        FilterPolicyScope: attributes.FilterPolicy && (attributes.FilterPolicyScope ?? 'MessageAttributes'),
        ConfirmationWasAuthenticated: String(authenticated),
        ...describe(context.names, subscription),
        PendingConfirmation: String(pending === true),
        EffectiveDeliveryPolicy: policy && JSON.stringify(policy),
      });
      return { Attributes };
    },
  ),

  SetSubscriptionAttributes: action(
    fields({
      SubscriptionArn: z.string(),
      AttributeName: z.string(),
      AttributeValue: z.string().default(''),
    }),
    async (context, { SubscriptionArn, AttributeName, AttributeValue }) => {
      const { subscription } = await findSubscription(context, SubscriptionArn);
      await deliverPublished(context.gatun, subscription.topic, [subscription.provider]);
      await changeSubscription(context.gatun, subscription, (sns) => ({
        ...sns,
        attributes: changedAttributes(sns.attributes, { [AttributeName]: AttributeValue }),
      }));
      return undefined;
    },
  ),
};
