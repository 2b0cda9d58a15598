import { hash, randomBytes, randomUUID } from 'node:crypto';
import { z } from 'zod';
import { invalid } from '../../basics/errors.js';
import { DAY, isoTime } from '../../basics/time.js';
import { fields } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import { flag } from '../attribute-values.js';
import { AwsError } from '../errors.js';
import { nameInArn } from '../names.js';
import { action } from '../service.js';
import { snsOptions } from './http-provider.js';
import { type SnsSubscription, snsOf } from './notification.js';
import { signatureFields } from './signing.js';
import { changeSubscription } from './stored-subscription.js';

const CONFIRM_WITHIN = 2 * DAY;

/** What an HTTP subscription stores until it is confirmed, and the secret that its endpoint is to be sent. */
export function newToken(gatun: Gatun): { secret: string; token: SnsSubscription['token'] } {
  const secret = randomBytes(32).toString('hex');
  return { secret, token: { hash: hash('sha256', secret), expiresAt: gatun.clock.now() + CONFIRM_WITHIN } };
}

export async function askToConfirm(gatun: Gatun, id: string, secret: string): Promise<void> {
  const subscription = await gatun.getSubscription(id);
  const sns = snsOf(subscription);
  if (!subscription || !sns?.pending) return;
  const { provider, to } = subscription;
  const { topicArn, url } = sns;
  const Token = `${id}.${secret}`;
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
  const signature = await signatureFields(confirmation, await gatun.signingKey(), sns);
  await gatun.send(provider, {
    to,
    payload: JSON.stringify({ ...confirmation, ...signature }),
    options,
    ttl: CONFIRM_WITHIN,
  });
}

export const confirmationActions = {
  ConfirmSubscription: action(
    fields({ TopicArn: z.string(), Token: z.string(), AuthenticateOnUnsubscribe: flag.optional() }),
    async ({ gatun, names, accessKeyId }, { TopicArn, Token, AuthenticateOnUnsubscribe }) => {
      const authenticated = accessKeyId !== '';
      if (AuthenticateOnUnsubscribe === 'true' && !authenticated) {
        throw new AwsError('AuthorizationError', 'AuthenticateOnUnsubscribe needs a signed request.', 403);
      }
      const [id = '', secret = ''] = Token.split('.');
      const subscription = await gatun.getSubscription(id);
      const sns = snsOf(subscription);
      // Anyone may call this, so it says no more of a wrong token than of a wrong topic.
      const isRight = sns?.token?.hash === hash('sha256', secret) && sns.token.expiresAt > gatun.clock.now();
      if (!isRight || subscription?.topic !== nameInArn('topic', TopicArn, 'TopicArn')) {
        throw invalid('Token', 'is wrong, or has expired; subscribe again for a new one');
      }
      if (sns.pending)
        await changeSubscription(gatun, subscription, (current) => ({
          ...current,
          pending: undefined,
          authenticated,
        }));
      return { SubscriptionArn: names.subscriptionArn(subscription) };
    },
  ),
};
