import { hash, randomBytes, randomUUID } from 'node:crypto';
import { z } from 'zod';
import { invalid } from '../../basics/errors.js';
import { DAY, isoTime } from '../../basics/time.js';
import { fields } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import type { TopicSummary } from '../../topics/types.js';
import { flag } from '../attribute-values.js';
import { nameInArn } from '../names.js';
import { action } from '../service.js';
import { snsOptions } from './http-provider.js';
import { type SnsSubscription, snsOf } from './notification.js';
import { saveSubscription, type Target } from './stored-subscription.js';
import { findTopic } from './topics.js';

const CONFIRM_WITHIN = 2 * DAY;

/** Saves an HTTP subscription that gets nothing yet, and sends its endpoint the token that confirms it. */
export async function savePending(
  gatun: Gatun,
  topic: TopicSummary,
  target: Target,
  sns: SnsSubscription,
): Promise<{ id: string }> {
  const secret = randomBytes(32).toString('hex');
  const token = { hash: hash('sha256', secret), expiresAt: gatun.clock.now() + CONFIRM_WITHIN };
  const { id } = await saveSubscription(gatun, topic, target, { ...sns, pending: true, token });
  await askToConfirm(gatun, target, sns, `${id}.${secret}`);
  return { id };
}

async function askToConfirm(
  gatun: Gatun,
  { provider, to }: Target,
  { topicArn, url }: SnsSubscription,
  Token: string,
) {
  const query = new URLSearchParams({ Action: 'ConfirmSubscription', TopicArn: topicArn, Token });
  const confirmation = {
    Type: 'SubscriptionConfirmation',
    MessageId: randomUUID(),
    Token,
    TopicArn: topicArn,
    Message: `To confirm that you want the messages of ${topicArn}, fetch the SubscribeURL.`,
    SubscribeURL: `${url}/?${query}`,
    Timestamp: isoTime(gatun.clock.now()),
  };
  const options = snsOptions({
    'message-type': confirmation.Type,
    'message-id': confirmation.MessageId,
    'topic-arn': topicArn,
  });
  await gatun.send(provider, { to, payload: JSON.stringify(confirmation), options, ttl: CONFIRM_WITHIN });
}

export const confirmationActions = {
  ConfirmSubscription: action(
    fields({ TopicArn: z.string(), Token: z.string(), AuthenticateOnUnsubscribe: flag.optional() }),
    async ({ gatun, names }, { TopicArn, Token }) => {
      const [id = '', secret = ''] = Token.split('.');
      const subscription = await gatun.getSubscription(id);
      const sns = snsOf(subscription);
      // Anyone may call this, so it says no more of a wrong token than of a wrong topic.
      const isRight = sns?.token?.hash === hash('sha256', secret) && sns.token.expiresAt > gatun.clock.now();
      if (!isRight || subscription?.topic !== nameInArn('topic', TopicArn, 'TopicArn')) {
        throw invalid('Token', 'is wrong, or has expired; subscribe again for a new one');
      }
      if (sns.pending)
        await saveSubscription(gatun, await findTopic(gatun, TopicArn), subscription, {
          ...sns,
          pending: undefined,
        });
      return { SubscriptionArn: names.subscriptionArn(subscription) };
    },
  ),
};
