import type { Page } from '../basics/page.js';
import type { Suppression } from '../core/index.js';
import type { MessageSummary, MessageView } from '../messages/types.js';
import type { Publication, Subscription } from '../topics/types.js';

/** Each `next` goes on in the list of the same name, with this `to`. */
export interface AddressStatus {
  to: string;
  /** Newest first, with those that have fallen back to another address. */
  messages: Page<MessageSummary & Pick<MessageView, 'waitingFor'>>;
  subscriptions: Page<Subscription>;
  /** Opt-outs too. */
  suppressions: Page<Suppression>;
  /** The oldest that are for these subscriptions, and have yet to make their message. */
  publications: Publication[];
}

export interface AddressesApi {
  /** All that bears on what one address gets, on every provider. */
  addressStatus(to: string): Promise<AddressStatus>;
}
