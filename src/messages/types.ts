import type { AddressFor, OptionsOf, PayloadOf, Providers, ResultOf } from '../adapters/adapter.js';
import type { StepOptions } from '../adapters/settings.js';
import type { OfProvider } from '../basics/names.js';
import type { Page, PageQuery } from '../basics/page.js';
import type { Duration, Instant } from '../basics/time.js';
import type { Accepted, Attempt, FailureCause, Hold, MessageState, Receipt } from '../core/index.js';
import type { Cost, Units } from '../rules/cost.js';
import type { Lane } from '../rules/lanes.js';
import type { WaitingFor } from '../status/types.js';
import type { Transaction } from '../store/store.js';

/**
 * For this long, a repeat of the key in the same group gives the first one's id and is dropped, whatever its
 * content. The key is free again once the first is cancelled or has expired.
 */
export interface Dedupe {
  key: string;
  for: Duration;
  /** Drop a repeat from any group. */
  acrossGroups?: boolean;
}

/** Messages with one address, group, lane, category and `key` become one call, through their provider's `digest`. */
export interface DigestOptions {
  key?: string;
  /** How long after the first of them the digest closes. */
  for: Duration;
  /** It closes at once when it has this many. Default 100, and 1,000 at most. */
  max?: number;
}

/** A payload that may be undefined can be left out. */
export type WithPayload<Payload> = undefined extends Payload ? { payload?: Payload } : { payload: Payload };

export type Message<
  P extends Providers = Providers,
  Name extends keyof P = keyof P,
  C extends string = string,
> = (
  | (WithPayload<PayloadOf<P[Name]>> & { digest?: undefined })
  | { payload?: unknown; digest: DigestOptions }
) &
  AddressFor<P[Name]> & {
    to?: string;
    lane?: Lane;
    /** How long it stays worth sending, from its due time. */
    ttl?: Duration;
    sendAt?: Instant;
    /** Within its provider and group, for 24 hours, the same key gives the same message. */
    idempotencyKey?: string;
    /** In place of `idempotencyKey`. */
    dedupe?: Dedupe;
    group?: string;
    /** It replaces the waiting message with this key in its provider, group and address. */
    replaceKey?: string;
    /** One of the config's `categories`, whose hours, cap and opt-outs then apply. */
    category?: C;
    /** The recipient's, for the category's hours, such as `Asia/Tokyo`. */
    timezone?: string;
    /** How many of the limit's slots the call takes, or how much of each unit, such as `{ tokens: 2000 }`. Default 1 of each. */
    cost?: Cost;
    /** In the place of the provider's default. */
    fallback?: readonly FallbackStep<P>[];
    /** The adapter's own. */
    options?: OptionsOf<P[Name]>;
  };

/** A message that names its provider, for batches that mix them. */
export type AddressedMessage<P extends Providers = Providers, C extends string = string> = {
  [Name in keyof P]: Message<P, Name, C> & { provider: Name };
}[keyof P];

/** `to`, `payload` and the named units of `cost` default to those of the step before. */
export type FallbackStep<P extends Providers = Providers> = {
  [Name in keyof P]: StepOptions & {
    provider: Name;
    to?: string;
    payload?: PayloadOf<P[Name]>;
    options?: OptionsOf<P[Name]>;
    cost?: Cost;
  };
}[keyof P];

export interface WriteOptions {
  /** PostgreSQL only: store it inside your own transaction, so that it exists only if you commit. */
  transaction?: Transaction;
}

export interface MessageSummary {
  id: string;
  provider: string;
  to?: string;
  lane: Lane;
  group?: string;
  state: MessageState;
  cause?: FailureCause;
  /** It was `sent`, and a receipt has since said that it did not arrive. */
  undelivered?: true;
  /** The last thing the provider or Gatun said about a message that was not sent. */
  detail?: string;
  createdAt: string;
  dueAt: string;
  expiresAt?: string;
  finishedAt?: string;
  publicationId?: string;
  subscription?: string;
  runId?: string;
  replaceKey?: string;
  /** Set on a message that `resend` made: the id of the first. */
  resendOf?: string;
}

export interface MessageView extends MessageSummary {
  cost: number;
  category?: string;
  /** The id under which its digest's call is made, where that is another message's. */
  digestId?: string;
  /** The named units of its `cost`. */
  units?: Units;
  /** Missing once it has been erased. */
  payload?: unknown;
  result?: unknown;
  /** `erase` has removed its address, payload, result and what the provider said. */
  erased?: boolean;
  /** Its payload or result is left out, because this process has no key for it. */
  sealed?: boolean;
  /** The providers that it has left, each with the cause if it failed there. */
  fellBackFrom?: { provider: string; cause?: FailureCause }[];
  attempts: Attempt[];
  receipts?: Receipt[];
  waitingFor?: WaitingFor;
  /** The hold that it was under when it expired. */
  expiredUnder?: Hold;
}

export interface MessageFilter {
  provider?: string;
  lane?: Lane;
  group?: string;
  cause?: FailureCause;
  publicationId?: string;
}

export interface ReplayFilter extends MessageFilter {
  /** With `since`, it also gets what was published while it was gone or disabled. */
  subscription?: string;
  /** Only messages that were made at or after this. */
  since?: Instant;
}

export interface Replayed {
  replayed: number;
  /** How many were left as they are, because their address is suppressed or their subscription has ended. */
  suppressed?: number;
}

export interface MessageQuery extends ReplayFilter, PageQuery {
  /** Only messages that were made before this. */
  until?: Instant;
  state?: MessageState;
  to?: string;
  replaceKey?: string;
}

export interface CancelFilter extends Omit<MessageFilter, 'cause'> {
  to?: string;
  replaceKey?: string;
}

export interface MessagesApi<P extends Providers, C extends string = string> {
  /** Resolves once the message is on disk. */
  send<Name extends keyof P & string>(
    provider: Name,
    message: Message<P, Name, C>,
    options?: WriteOptions,
  ): Promise<{ id: string; duplicate?: true }>;
  /** Stores all of them or none. */
  sendMany<Name extends keyof P & string>(
    provider: Name,
    messages: readonly Message<P, Name, C>[],
    options?: WriteOptions,
  ): Promise<Accepted>;
  /** `sendMany` for messages that each name their provider. */
  sendBatch(messages: readonly AddressedMessage<P, C>[], options?: WriteOptions): Promise<Accepted>;
  /** Sends, and waits for the result. Rejects with a `NotSentError` if the message ends any other way. */
  call<Name extends keyof P & string>(
    provider: Name,
    message: Message<P, Name, C>,
    options?: { signal?: AbortSignal },
  ): Promise<ResultOf<P[Name]>>;
  get(id: string): Promise<MessageView | undefined>;
  /** Newest first. */
  listMessages<Name extends string = string>(
    query?: MessageQuery & OfProvider<Name, keyof P & string>,
  ): Promise<Page<MessageSummary>>;
  /** Takes effect just after your commit, so it has no count to give. It spares whatever is sent after it. */
  cancel<Name extends string = string>(
    target: string | (CancelFilter & OfProvider<Name, keyof P & string>),
    options: Required<WriteOptions> & { author?: string },
  ): Promise<void>;
  /** Cancels one waiting message, or all that match, publications' deliveries included. A call under way is left to finish. */
  cancel<Name extends string = string>(
    target: string | (CancelFilter & OfProvider<Name, keyof P & string>),
    options?: { author?: string },
  ): Promise<{ cancelled: number }>;
  /** Queues one failed message again, or all that match, within their original deadlines. */
  replay<Name extends string = string>(
    target: string | (ReplayFilter & OfProvider<Name, keyof P & string>),
  ): Promise<Replayed>;
  /** Adds what the provider later reported about a message, raises a `receipt` event and acts on its verdict. A repeat is dropped. */
  addReceipt(id: string, receipt: Omit<Receipt, 'receivedAt'>): Promise<void>;
}
