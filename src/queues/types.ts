import type { PayloadOf, Providers } from '../adapters/adapter.js';
import type { QueueOptions } from '../adapters/queue.js';
import type { Page, PageQuery } from '../basics/page.js';
import type { Duration } from '../basics/time.js';
import type { Received } from '../core/index.js';

export interface StoredQueue {
  name: string;
  options: QueueOptions;
  metadata: Record<string, string>;
  createdAt: string;
}

/** A provider of the config, or a stored queue, which takes any payload. */
type QueueName<P> = (keyof P & string) | (string & {});
type QueuePayload<P, Name> = string extends keyof P
  ? unknown
  : Name extends keyof P
    ? PayloadOf<P[Name]>
    : unknown;

export interface Redrive {
  id: number;
  to?: string;
  perSecond?: number;
  /** It fails if `to` is deleted. */
  state: 'running' | 'completed' | 'cancelled' | 'failed';
  /** How many messages were ready when it began. */
  total: number;
  moved: number;
  left: number;
  startedAt: string;
}

export interface RedriveApi<P extends Providers> {
  /**
   * Moves the messages that wait in a dead-letter queue back to the queues in which they failed, or all `to` one.
   * Those with no queue to go back to are `left`.
   */
  redrive(queue: QueueName<P>, options?: { to?: QueueName<P> }): Promise<{ moved: number; left: number }>;
  /** As `redrive`, in the background and at up to `perSecond`. A queue has one at a time. */
  startRedrive(queue: QueueName<P>, options?: { to?: QueueName<P>; perSecond?: number }): Promise<Redrive>;
  /** The last ten that were started, newest first. */
  listRedrives(queue: QueueName<P>): Promise<Redrive[]>;
  cancelRedrive(queue: QueueName<P>, id: number): Promise<Redrive>;
}

type QueueChange = Partial<Pick<StoredQueue, 'options' | 'metadata'>> | undefined;

export interface QueuesApi<P extends Providers> extends RedriveApi<P> {
  /**
   * Pulls up to `max` (1) messages, waiting up to `wait` (0) for the first. With `runs`, an ordered group may
   * give several, which the caller must handle in order.
   */
  receive<Name extends QueueName<P>>(
    queue: Name,
    options?: { max?: number; wait?: Duration; visibility?: Duration; runs?: boolean; signal?: AbortSignal },
  ): Promise<Received<QueuePayload<P, Name>>[]>;
  /**
   * For each receipt, whether it still stood for its message. It does until the message is received again, or with
   * `accept` only while it is `hidden`, or after `any` number of receives.
   */
  ack(
    queue: QueueName<P>,
    receipts: readonly string[],
    options?: { accept?: 'latest' | 'hidden' | 'any' },
  ): Promise<boolean[]>;
  /** Hides the messages for `visibility` from now, if they are still hidden. Zero gives them back at once. */
  extend(queue: QueueName<P>, receipts: readonly string[], visibility: Duration): Promise<boolean[]>;
  /**
   * Pulls in a loop, `concurrency` (1) messages at a time: acks when `handle` returns, extends while it runs,
   * and backs off when it throws. `stop` waits up to `timeout` (30 s) for the messages under way.
   */
  consume<Name extends QueueName<P>>(
    queue: Name,
    handle: (message: Received<QueuePayload<P, Name>>) => unknown,
    options?: { concurrency?: number },
  ): { stop(options?: { timeout?: Duration }): Promise<void> };
  /** Messages that are due, that are not due yet, and that a consumer has. */
  countQueue(queue: QueueName<P>): Promise<{ ready: number; delayed: number; pulled: number }>;
  /** Cancels everything in a queue, received or not. */
  purgeQueue(queue: QueueName<P>): Promise<{ cancelled: number }>;
  /** Makes or replaces a queue that lives in the database rather than the config. */
  putQueue(name: string, options?: QueueOptions, metadata?: Record<string, string>): Promise<void>;
  /**
   * As `putQueue`, with what `change` makes of the queue as it is, or nothing if that is undefined. Should another
   * change come between, `change` is called again.
   */
  changeQueue(
    name: string,
    change: (queue: StoredQueue | undefined) => QueueChange | Promise<QueueChange>,
  ): Promise<void>;
  getQueue(name: string): Promise<StoredQueue | undefined>;
  listQueues(): Promise<StoredQueue[]>;
  /** Removes a stored queue and its subscriptions without `keep`, and cancels what is in it. */
  deleteQueue(name: string): Promise<void>;
  /** For `gatun/aws`: lets subscriptions with `keep` name a stored queue that is yet to be made. */
  awaitQueue(name: string): Promise<void>;
}

export interface QueueStatus {
  name: string;
  ready: number;
  delayed: number;
  pulled: number;
  /** When the oldest ready message became due. */
  oldestDueAt?: string;
  /** Its dead-letter queue, and all that is in it, from whichever queue. */
  deadLetter?: { queue: string; count: number };
  /** The queues whose dead letters come here. */
  deadLetterOf: string[];
}

export interface QueueStatusApi {
  queueStatus(queue: string): Promise<QueueStatus>;
  /** Those of the config and the stored ones, by name. */
  listQueueStatus(query?: PageQuery): Promise<Page<QueueStatus>>;
}
