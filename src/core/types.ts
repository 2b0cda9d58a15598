import { type ReceiptVerdict, VERDICTS, type Verdict } from '../adapters/adapter.js';
import type { Attributes } from '../filters/attributes.js';
import type { Lane } from '../rules/lanes.js';

export const MESSAGE_STATES = ['waiting', 'sending', 'sent', 'failed', 'expired', 'cancelled'] as const;
export type MessageState = (typeof MESSAGE_STATES)[number];

/** Why a message failed: its last verdict, or `suppressed` or `capped` when it was passed over. */
export type FailureCause = Exclude<Verdict, 'sent'> | 'suppressed' | 'capped';
export const FAILURE_CAUSES: readonly FailureCause[] = [
  ...VERDICTS.filter((verdict) => verdict !== 'sent'),
  'suppressed',
  'capped',
];

export type FinalState = Exclude<MessageState, 'waiting' | 'sending'>;

export interface Attempt {
  provider: string;
  startedAt: string;
  /** Milliseconds. */
  duration: number;
  verdict: Verdict;
  code?: string;
  detail?: string;
  /** The first 2 KB of what the provider answered, where the adapter gives it. It may quote the payload. */
  reply?: string;
}

/** What the provider later said became of a sent message. */
export interface Receipt {
  status: string;
  code?: string;
  /** `gone` suppresses the address. It and `rejected` start a step that has `unlessDelivered`. */
  verdict?: ReceiptVerdict;
  /** With `gone`: the person asked us to stop, as by a complaint. */
  optOut?: boolean;
  /** The step of a fallback that it is about. */
  provider?: string;
  receivedAt: string;
}

/** A hold covers what matches every field given. With none, it covers everything. */
export interface HoldScope {
  provider?: string;
  lane?: Lane;
  /** Needs `provider`. */
  group?: string;
  topic?: string;
  schedule?: string;
  workflow?: string;
  publication?: string;
}

export interface Hold {
  id: string;
  scope: HoldScope;
  /** `pause` and `disarm` are a person's. The others are Gatun's own. */
  kind: 'pause' | 'disarm' | 'guard' | 'canary' | 'misconfigured';
  /** The messages that it covers take their fallback. */
  fallback?: boolean;
  reason: string;
  author: string;
  createdAt: string;
  releasedAt?: string;
  releasedBy?: string;
}

export interface Suppression {
  provider: string;
  /** A hash, if the address has been `erased`. */
  to: string;
  erased?: boolean;
  /** Each is set where it stops only the messages of that group, category or topic. */
  group?: string;
  category?: string;
  topic?: string;
  /** Set where it ends this one subscription, and stops nothing else. */
  subscription?: string;
  kind: 'gone' | 'suspect' | 'optOut';
  detail?: string;
  createdAt: string;
  /** A suspect is tried again after this. */
  until?: string;
}

export interface Received<Payload = unknown> {
  id: string;
  /** Stands for this one receive, in `ack` and `extend`. */
  receipt: string;
  to?: string;
  payload: Payload;
  options?: unknown;
  lane: Lane;
  group?: string;
  /** 1 the first time. */
  receives: number;
  firstReceivedAt: string;
  createdAt: string;
  publication?: { id: string; topic: string; attributes: Attributes };
  subscription?: { id: string; data?: unknown };
  /** In a dead-letter queue: the failed message that this is a copy of. */
  original?: { id: string; queue: string; createdAt: string };
}

export interface Events {
  hold: { hold: Hold };
  release: { hold: Hold };
  failure: {
    id: string;
    provider: string;
    to?: string;
    group?: string;
    cause: FailureCause;
    detail?: string;
  };
  suppression: Suppression;
  /** An endpoint has kept failing for its provider's `disableAfter`. */
  disabled: {
    subscription: string;
    topic: string;
    provider: string;
    to?: string;
    owner?: string;
    reason: string;
  };
  /** A breaker opened, a message fell back to another provider, or an adapter wants a person to look. */
  alert: { provider: string; group?: string; detail: string };
  receipt: { id: string; provider: string; to?: string } & Receipt;
  runFailed: { id: string; workflow: string; group?: string; error: string };
  runParked: Events['runFailed'];
}

/** The payload of a publication on `gatun.events`, where `type` and `provider` are also attributes. */
export type GatunEvent = { [Type in keyof Events]: { type: Type } & Events[Type] }[keyof Events];
