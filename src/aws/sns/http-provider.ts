import type { AdapterHost, Delivery, Provider } from '../../adapters/adapter.js';
import { headerValueSchema } from '../../adapters/transport/request-headers.js';
import { type WebhookMessageOptions, type WebhookOptions, webhook } from '../../adapters/webhook/webhook.js';
import { must } from '../../basics/errors.js';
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
  let host: AdapterHost | undefined;
  return {
    settings,
    adapter: {
      ...adapter,
      type: SNS_HTTP,
      async open(given) {
        host = given;
        await adapter.open?.();
      },
      deliver: async (delivery) => adapter.deliver(await asSns(delivery, must(host))),
    },
  };
}

export function snsOptions(
  headers: Record<string, string>,
  contentType = DEFAULT_CONTENT_TYPE,
): WebhookMessageOptions {
  const named = Object.entries(headers).map(([name, value]) => [`x-amz-sns-${name}`, value]);
  return { raw: true, contentType, headers: Object.fromEntries(named) };
}

async function asSns(delivery: Webhook, host: AdapterHost): Promise<Webhook> {
  const { payload, publication, subscription, now } = delivery;
  const sns = snsOf(subscription);
  if (!publication) return withCredentials(delivery, host);
  if (!sns) return delivery;
  const { raw, body, traceHeader } = await toNotification(
    { payload, publication, subscription, createdAt: isoTime(now) },
    host,
  );
  const headers = {
    'message-type': 'Notification',
    'message-id': toUuid(publication.id),
    'topic-arn': sns.topicArn,
    'subscription-arn': `${sns.topicArn}:${subscription?.id}`,
    ...(raw && { rawdelivery: 'true' }),
  };
  const options = snsOptions(headers, sns.contentType);
  // A native publisher may have put anything there.
  const trace = headerValueSchema.safeParse(traceHeader).data;
  if (trace) options.headers = { ...options.headers, 'x-amzn-trace-id': trace };
  return changed(delivery, { payload: body, options });
}

/** A confirmation is a message of its own, which may store no credentials, so it borrows its subscription's. */
async function withCredentials(delivery: Webhook, host: AdapterHost): Promise<Webhook> {
  const { provider, to, options } = delivery;
  const topic = options?.headers?.['x-amz-sns-topic-arn']?.split(':').at(-1);
  const headers = topic && (await host.headersOf({ topic, provider, to }));
  return headers
    ? changed(delivery, { subscription: { id: '', data: undefined, secrets: [], headers } })
    : delivery;
}

function changed(delivery: Webhook, changes: Partial<Webhook>): Webhook {
  return {
    ...delivery,
    ...changes,
    get signal() {
      return delivery.signal;
    },
    onTimeout: (abort) => delivery.onTimeout(abort),
    markWritten: () => delivery.markWritten(),
  };
}
