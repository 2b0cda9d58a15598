import type { KeyObject } from 'node:crypto';
import type { Attributes } from '../filters/attributes.js';
import type { Units } from '../rules/cost.js';
import type { Lane } from '../rules/lanes.js';
import type { BatchRules } from '../rules/policy.js';
import type { ProviderSettings } from './settings.js';

export const VERDICTS = [
  'sent',
  'retry',
  'throttled',
  'rejected',
  'gone',
  'suspect',
  'misconfigured',
  'unknown',
] as const;
export type Verdict = (typeof VERDICTS)[number];

export const RECEIPT_VERDICTS = ['delivered', 'rejected', 'gone'] as const;
export type ReceiptVerdict = (typeof RECEIPT_VERDICTS)[number];

export const REPLY_SCOPES = ['provider', 'group', 'address', 'message'] as const;

/** What an adapter makes of one call. The effects of each verdict are the core's job. */
export interface Reply<Result = unknown> {
  verdict: Verdict;
  /** The provider's own code, such as `503` or `UNREGISTERED`. */
  code?: string | number;
  /** One sentence for the operator. It must hold no payload and no credential. */
  detail?: string;
  /** What the provider answered. The attempt keeps its first 2 KB, which only those who may see payloads can read. */
  body?: string;
  /** With `sent`: stored as JSON, and returned by `call`. */
  result?: Result;
  /** Milliseconds to wait, for `throttled` and `retry`. With `sent`, the provider's quota is used up until then. */
  retryAfter?: number;
  /**
   * Who rests for a wait. Default: the provider, or the group where the adapter is `isolated`, until successes show
   * that less would do. With `retry`, `message` says that the failure is no sign of an outage.
   */
  scope?: (typeof REPLY_SCOPES)[number];
  /** With the scope `address`: other addresses that are known to share its limit, by their comparison keys. */
  addresses?: readonly string[];
  /** With `gone`: the person opted out. Only they can undo that, and no fallback is tried. */
  optOut?: boolean;
  /** With `gone`: when the address died, in milliseconds since 1970. One just subscribed again is spared. */
  goneSince?: number;
  /** With `retry` or `throttled`: the call may have been acted on, so under `atMostOnce` it is `unknown`. */
  mayHaveArrived?: boolean;
  /** With `unknown`: a repeat could do the work twice, so the message fails. It says nothing of the provider's health. */
  final?: boolean;
  /** Raises an `alert` event: a person should look, though other messages may still work. */
  alert?: boolean;
}

/** One message, as an adapter or handler gets it. */
export interface Delivery<Payload = unknown, Options = unknown> {
  /** The same on every attempt: pass it on as the idempotency key. */
  readonly id: string;
  /** Set on a message that `resend` made: the id of the first. */
  readonly resendOf?: string | undefined;
  readonly provider: string;
  readonly to: string | undefined;
  readonly payload: Payload;
  /** The payload as it is stored, which spares an adapter that sends JSON from parsing it. */
  readonly payloadJson: string | undefined;
  readonly options: Options | undefined;
  readonly lane: Lane;
  readonly group: string | undefined;
  readonly category: string | undefined;
  /** 1 for the first call. */
  readonly attempt: number;
  /** When the first earlier call that may have been acted on began. Undefined if there was none. */
  readonly mayHaveArrivedAt: number | undefined;
  /** The time now and the end of the `ttl`, in milliseconds since 1970. */
  readonly now: number;
  readonly expiresAt: number | undefined;
  /** Aborted at the provider's `timeout`. Made on first use. */
  readonly signal: AbortSignal;
  /** Someone awaits the result (`call`, `fetch` or a workflow), so a reply's body is worth keeping. */
  readonly awaited: boolean;
  /** Set when the message comes from a topic. */
  readonly publication: { id: string; topic: string; attributes: Attributes } | undefined;
  readonly subscription: DeliveredSubscription | undefined;
  /**
   * Says what the call has really used of the units that limits name, such as `{ tokens: 1830 }`. When the call ends,
   * that replaces the message's `cost`.
   */
  settle(used: Units): void;
  /** A cheaper `signal` for adapters. A later callback replaces an earlier one. */
  onTimeout(abort: () => void): void;
  /**
   * Adapters call this as the request goes on the wire. Gatun then makes up for a slow connect in later
   * slots, and knows that a timeout from here on is `unknown` rather than `retry`.
   */
  markWritten(): void;
}

export interface DeliveredSubscription {
  id: string;
  data: unknown;
  /** Those in force now, newest first. */
  secrets: readonly string[];
  /** It is being moved off the provider's secret, which must sign too. */
  keepsProviderSecret?: boolean;
  headers?: Readonly<Record<string, string>>;
  /** Set where it is a customer's own. It must then get none of the provider's secrets or headers. */
  owner?: string;
}

export interface Draft<Payload = unknown, Options = unknown> {
  /** Undefined for a publication's content, which is checked apart from any recipient. */
  to: string | undefined;
  payload: Payload;
  options: Options | undefined;
}

/** What an adapter's `callback` may do. A Gatun instance has these methods. */
export interface CallbackActions {
  addReceipt(
    id: string,
    receipt: { status: string; code?: string; verdict?: ReceiptVerdict; optOut?: boolean; provider?: string },
  ): Promise<void>;
  unsubscribe(
    topic: string,
    target: { provider: string; to: string },
    options?: { optOut?: boolean },
  ): Promise<unknown>;
  optOut(target: {
    provider: string;
    to: string;
    group?: string;
    category?: string;
    detail?: string;
  }): Promise<void>;
}

/** A queue's own options, with the defaults filled in and durations in milliseconds. */
export interface PullRules {
  visibility: number;
  maxReceives: number;
  deadLetter?: string;
  delay: number;
}

/** An RSA key, with its self-signed certificate in PEM. */
export interface SigningKey {
  privateKey: KeyObject;
  certificate: string;
}

/** What `snsHttp` reads from its worker's database. */
export interface AdapterHost {
  signingKey(): Promise<SigningKey>;
  headersOf(subscription: {
    topic: string;
    provider: string;
    to: string | undefined;
  }): Promise<Record<string, string> | undefined>;
}

/** Turns a message into one call and its reply into a verdict. It never retries. */
export interface Adapter<Payload = unknown, Result = unknown, Options = unknown> {
  readonly type: string;
  /** The account, environment and sender; never a secret. A new identity clears the suspects. */
  readonly identity?: string;
  /** Each group has its own endpoint or credentials, so every verdict's effect stays inside its group. */
  readonly isolated?: boolean;
  /** People would see a repeat (SMS, voice, mail), so `unknown` is retried only once. */
  readonly repeatsAreVisible?: boolean;
  /** Calls under way in one worker, when the provider sets no `concurrency` and its limit needs no more. */
  readonly callsPerWorker?: number;
  /** Set by `queue` alone: consumers pull its messages, and no worker delivers them. */
  readonly pull?: PullRules;
  /**
   * Set where each subscription is an endpoint with a life of its own: `gone` ends that one alone, and one that has
   * kept failing for `disableAfter` milliseconds is disabled.
   */
  readonly endpoints?: { disableAfter: number | undefined };
  /** It reports through `callback` whether each message was delivered, so a step may have `unlessDelivered`. */
  readonly receipts?: boolean;
  /** Set where one call carries several messages. Workers then use this in the place of `deliver`. */
  readonly batch?: BatchRules & {
    /** Gives a reply for each message, in order, or one for the whole call. */
    deliver(deliveries: Delivery<Payload, Options>[]): Promise<Reply<Result>[] | Reply<never>>;
  };
  /** Checks an address at send and subscribe time, throwing `invalid('to', …)`. May name its group. */
  checkAddress?(to: string | undefined): { group?: string } | undefined;
  /**
   * The form in which addresses are compared, where one has several spellings. It must give its own results back
   * unchanged. Calls use the address as it was given.
   */
  addressKey?(to: string): string;
  /** Checks content at send and publish time, throwing `invalid(field, …)`. May state its cost. */
  checkContent?(draft: Draft<Payload, Options>): { cost?: number } | undefined;
  /** Checks the options that a subscription gives for its deliveries, throwing `invalid('options…', …)`. */
  checkOptions?(options: unknown): void;
  /** Checks a subscription's secret, throwing `invalid('secret', …)`. */
  checkSecret?(secret: string): void;
  /** Makes a secret for a subscription. */
  newSecret?(): string;
  /** Checks a subscription's headers, throwing `invalid('headers…', …)`. Returns them as they are to be sent. */
  checkHeaders?(headers: unknown): Record<string, string>;
  /** Runs when a worker starts, before it takes a slot: load modules, connect. */
  open?(host?: AdapterHost): Promise<void>;
  deliver(delivery: Delivery<Payload, Options>): Reply<Result> | Promise<Reply<Result>>;
  /** Asks the provider whether a delivery would work, and reaches nobody. The payload may be missing. */
  dryRun?(delivery: Delivery<Payload | undefined, Options>): Promise<Reply<Result>>;
  /** Tests the credentials without sending to anyone. Resolves to what it confirmed; throws otherwise. */
  check?(): Promise<string>;
  /**
   * Answers a request from the outside, such as a delivery report. The server mounts it at
   * `/callbacks/:provider/*` without asking for a key, so the adapter must check a signature.
   */
  callback?(request: Request, gatun: CallbackActions): Promise<Response>;
  /** Frees connections. The adapter may be opened again. */
  close?(): Promise<void>;
}

/** One outside account: how to call it, and its limits. */
export interface Provider<Payload = unknown, Result = unknown, Options = unknown> {
  readonly adapter: Adapter<Payload, Result, Options>;
  readonly settings: ProviderSettings;
}

/** A provider whose messages and subscriptions must have a `to`. */
export interface AddressedProvider<Payload = unknown, Result = unknown, Options = unknown>
  extends Provider<Payload, Result, Options> {
  /** Only the compiler reads this. The adapter's `checkAddress` does the work. */
  readonly needsTo?: true;
}

/** `any` has every key, and is left unchecked. */
export type AddressFor<P> = string extends keyof P
  ? unknown
  : 'needsTo' extends keyof P
    ? { to: string }
    : unknown;

export type PayloadOf<P> = P extends Provider<infer Payload, unknown, infer _Options> ? Payload : never;
export type ResultOf<P> = P extends Provider<infer _Payload, infer Result, infer _Options> ? Result : never;
export type OptionsOf<P> = P extends Provider<infer _Payload, unknown, infer Options> ? Options : never;

// biome-ignore lint/suspicious/noExplicitAny: a constraint that every payload type must satisfy
export type AnyProvider = Provider<any, unknown, any>;
export type Providers = Record<string, AnyProvider>;
