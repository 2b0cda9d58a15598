import type { AddressStatus } from '../addresses/types.js';
import type { Page } from '../basics/page.js';
import type { EndpointStatus } from '../endpoints/types.js';
import type { MessageView } from '../messages/types.js';
import type { Subscription } from '../topics/types.js';

/** Leaves out the payload, and what may quote it: the result and each attempt's reply. */
export function concealMessage(message: MessageView): MessageView {
  const attempts = message.attempts.map((attempt) => ({ ...attempt, reply: undefined }));
  return { ...message, payload: undefined, result: undefined, attempts };
}

type WithData = Pick<Subscription, 'data' | 'options'>;

/** `data` is personal, and `options` may hold a subscriber's credentials, so both count as payloads. */
export function concealSubscription<Shown extends WithData>(each: Shown): Shown {
  return { ...each, data: undefined, options: undefined };
}

export function concealSubscriptions<Shown extends WithData>(page: Page<Shown>): Page<Shown> {
  return { ...page, items: page.items.map(concealSubscription) };
}

export function concealAddress(status: AddressStatus): AddressStatus {
  return { ...status, subscriptions: concealSubscriptions(status.subscriptions) };
}

export function concealEndpoint({ subscription, group, deliveries }: EndpointStatus): EndpointStatus {
  const items = deliveries.items.map(concealMessage);
  return { subscription: concealSubscription(subscription), group, deliveries: { ...deliveries, items } };
}
