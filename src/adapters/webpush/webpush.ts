import { z } from 'zod';
import { invalid } from '../../basics/errors.js';
import { DAY, SECOND } from '../../basics/time.js';
import { fields, validate } from '../../basics/validate.js';
import type { AddressedProvider, Delivery, Reply } from '../adapter.js';
import { rejectingInvalid, secondsLeft } from '../content.js';
import { splitOptions } from '../options.js';
import { type ProviderSettings, withDefaultPace } from '../settings.js';
import { Http1Transport } from '../transport/http1.js';
import { endpointOf, postToEndpoint } from '../transport/post-to-endpoint.js';
import { caSchema, httpUrlSchema } from '../transport/schemas.js';
import { rowFor } from '../transport/status-table.js';
import { checkOptions, plaintextOf, recipientKeys, type WebPushMessageOptions } from './content.js';
import { isKeyPair, type Vapid, VapidHeaders, vapidFields } from './vapid.js';
import { WEBPUSH_STATUSES } from './verdicts.js';

export interface WebPushOptions extends ProviderSettings, Vapid {
  /** Allow endpoints on plain HTTP and on private addresses. Browsers choose endpoints, so this is for tests. */
  allowPrivate?: boolean;
  /** Certificates to trust, in PEM, in place of the system's. */
  ca?: string;
}

const optionsSchema = fields({ ...vapidFields, allowPrivate: z.boolean().optional(), ca: caSchema });

/** No push service publishes a limit. Encryption takes most of a core at a few times this rate. */
const DEFAULT_PACE = { limit: '1000/s', rampUp: '5s' } as const;
const URGENCY = { urgent: 'high', normal: 'normal', bulk: 'low' };
const LONGEST_TTL = (28 * DAY) / SECOND;

/**
 * Web Push to browsers. `to` is a subscription's endpoint, and each push service is a group.
 *
 * @example
 * const web = webpush({ subject: 'mailto:ops@example.com', publicKey, privateKey });
 * await gatun.send('web', { to: subscription.endpoint, payload, options: { keys: subscription.keys } });
 */
export function webpush<Payload = unknown>(
  options: WebPushOptions,
): AddressedProvider<Payload, undefined, WebPushMessageOptions> {
  const [settings, own] = splitOptions(optionsSchema, options);
  if (!isKeyPair(own))
    throw invalid('privateKey', 'does not belong to publicKey; give the two halves of one pair');
  const transport = new Http1Transport({ publicOnly: !own.allowPrivate, ca: own.ca });
  const vapid = new VapidHeaders(own);
  let library: typeof import('./cryptography.js') | undefined;

  async function deliver(delivery: Delivery<Payload, WebPushMessageOptions>): Promise<Reply<undefined>> {
    library ??= await import('./cryptography.js');
    const url = endpointOf(delivery);
    const headers: Record<string, string> = {
      authorization: await vapid.for(url.origin, library.authorize),
      ttl: String(secondsLeft(delivery, LONGEST_TTL) ?? LONGEST_TTL),
      urgency: URGENCY[delivery.lane],
    };
    const plaintext = plaintextOf(delivery);
    if (delivery.options?.topic) headers.topic = delivery.options.topic;
    let body: Buffer | undefined;
    if (plaintext !== undefined) {
      body = library.encrypt(plaintext, recipientKeys(delivery));
      headers['content-encoding'] = 'aes128gcm';
      headers['content-type'] = 'application/octet-stream';
    }
    return postToEndpoint(transport, delivery, { url, headers, body }, (status) =>
      rowFor(WEBPUSH_STATUSES, status),
    );
  }

  return {
    settings: withDefaultPace(settings, DEFAULT_PACE),
    adapter: {
      type: 'webpush',
      identity: own.publicKey,
      // Anyone can subscribe with an endpoint of their own, and it must not slow the real push services.
      isolated: true,
      callsPerWorker: 1024,
      checkAddress(to) {
        const { protocol, origin } = validate(httpUrlSchema, to, 'to');
        if (protocol !== 'https:' && !own.allowPrivate)
          throw invalid('to', "give the subscription's https:// endpoint");
        return { group: origin };
      },
      checkContent(draft) {
        // A publication has no address yet, and its keys come with each subscriber.
        if (plaintextOf(draft) !== undefined && draft.to !== undefined) recipientKeys(draft);
        return undefined;
      },
      checkOptions,
      async open() {
        [library] = await Promise.all([import('./cryptography.js'), transport.open()]);
      },
      deliver: rejectingInvalid(deliver),
      check: async () => 'The VAPID keys are a pair. Push services have no account to test.',
      close: () => transport.close(),
    },
  };
}
