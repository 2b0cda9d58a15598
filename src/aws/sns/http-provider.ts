import type { Delivery, Provider } from '../../adapters/adapter.js';
import { type WebhookMessageOptions, type WebhookOptions, webhook } from '../../adapters/webhook/webhook.js';
import { toUuid } from '../../basics/ids.js';
import { isoTime } from '../../basics/time.js';
import { DEFAULT_CONTENT_TYPE, toRetry } from './delivery-policy.js';
import { snsOf, toNotification } from './notification.js';

export const SNS_HTTP = 'sns-http';

type Webhook = Delivery<unknown, WebhookMessageOptions>;

/**
 * The webhook provider behind SNS's HTTP subscriptions, with SNS's bodies, headers, timeout and retries.
 * A config file with `aws` gets it by itself.
 *
 * @example
 * const providers = { 'sns-http': snsHttp({ secret: process.env.HOOK_SECRET }) };
 */
export function snsHttp(
  options: Omit<WebhookOptions, 'disableAfter'> = {},
): Provider<unknown, undefined, WebhookMessageOptions> {
  const { adapter, settings } = webhook({
    timeout: '15s',
    retry: toRetry(),
    ...options,
    // SNS's clients have no way to see that a subscription is disabled, or to enable it.
    disableAfter: false,
    verdicts: { 429: 'retry', '4xx': 'rejected', '5xx': 'retry', ...options.verdicts },
  });
  return {
    settings,
    adapter: { ...adapter, type: SNS_HTTP, deliver: (delivery) => adapter.deliver(asSns(delivery)) },
  };
}

export function snsOptions(
  headers: Record<string, string>,
  contentType = DEFAULT_CONTENT_TYPE,
): WebhookMessageOptions {
  const named = Object.entries(headers).map(([name, value]) => [`x-amz-sns-${name}`, value]);
  return { raw: true, contentType, headers: Object.fromEntries(named) };
}

function asSns(delivery: Webhook): Webhook {
  const { payload, publication, subscription, now } = delivery;
  const sns = snsOf(subscription);
  if (!publication || !sns) return delivery;
  const { raw, body } = toNotification({ payload, publication, subscription, createdAt: isoTime(now) });
  const headers = {
    'message-type': 'Notification',
    'message-id': toUuid(publication.id),
    'topic-arn': sns.topicArn,
    'subscription-arn': `${sns.topicArn}:${subscription?.id}`,
    ...(raw && { rawdelivery: 'true' }),
  };
  return {
    ...delivery,
    payload: body,
    options: snsOptions(headers, sns.contentType),
    get signal() {
      return delivery.signal;
    },
    onTimeout: (abort) => delivery.onTimeout(abort),
    markWritten: () => delivery.markWritten(),
  };
}
