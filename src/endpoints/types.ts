import type { DefaultFallbackStep } from '../adapters/settings.js';
import type { OfProvider } from '../basics/names.js';
import type { Page, PageQuery } from '../basics/page.js';
import type { Duration } from '../basics/time.js';
import type { GroupStatus } from '../limits/types.js';
import type { MessageView } from '../messages/types.js';
import type { Subscription, SubscriptionInput } from '../topics/types.js';

type Settings = Omit<SubscriptionInput, 'provider' | 'to' | 'owner' | 'optedIn' | 'onlyIfNew'>;

/** A field that is left out stays as it is, and `null` clears it. */
export type SubscriptionChanges = { [Field in keyof Settings]?: Settings[Field] | null } & {
  to?: string;
  /** `true` brings back one that is disabled or gone. */
  enabled?: boolean;
};

export interface EndpointsApi<ProviderName extends string = string> {
  /**
   * Deliveries that are waiting or have failed follow it to a new address. A function makes the changes from the
   * subscription as it stands, and runs again if someone else came between.
   */
  updateSubscription<Next extends string = string>(
    id: string,
    changes:
      | (SubscriptionChanges & {
          fallback?: readonly (DefaultFallbackStep & OfProvider<Next, ProviderName>)[] | null;
        })
      | ((current: Subscription) => SubscriptionChanges | Promise<SubscriptionChanges>),
  ): Promise<Subscription>;
  /** Gives a subscription a new secret, made by Gatun unless given. The old one signs too for `keepOld`, 24 hours by default. */
  rotateSecret(id: string, options?: { keepOld?: Duration; secret?: string }): Promise<{ secret: string }>;
  /** Sends a message again as a new one, whatever became of it. A webhook keeps its `webhook-id`. */
  resend(messageId: string): Promise<{ id: string }>;
}

export interface EndpointStatus {
  subscription: Subscription;
  /** The group that its deliveries are in, if it has one, with its stops and limits. */
  group?: GroupStatus;
  /** Newest first, each with its attempts and their replies, and without its payload. */
  deliveries: Page<Omit<MessageView, 'payload' | 'result'>>;
}

export interface EndpointStatusApi {
  /** A page has 20 deliveries by default, and 100 at most. */
  endpointStatus(subscription: string, query?: PageQuery): Promise<EndpointStatus>;
}
