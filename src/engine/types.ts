import type { Providers } from '../adapters/adapter.js';
import type { AddressesApi } from '../addresses/types.js';
import type { Clock } from '../basics/clock.js';
import type { Logger } from '../basics/logger.js';
import type { Duration } from '../basics/time.js';
import type { Encryption, EncryptionApi } from '../encryption/types.js';
import type { EndpointStatusApi, EndpointsApi } from '../endpoints/types.js';
import type { ErasureApi } from '../erasure/types.js';
import type { HoldsApi } from '../holds/types.js';
import type { KeysApi } from '../keys/types.js';
import type { LimitsApi } from '../limits/types.js';
import type { MessagesApi } from '../messages/types.js';
import type { QueueStatusApi, QueuesApi } from '../queues/types.js';
import type { Lane } from '../rules/lanes.js';
import type { Category } from '../runtime/categories.js';
import type { EventsApi } from '../runtime/events.js';
import type { Schedule, SchedulesApi } from '../schedules/types.js';
import type { SessionsApi } from '../sessions/types.js';
import type { StatusApi } from '../status/types.js';
import type { SuppressionsApi } from '../suppressions/types.js';
import type { Topics, TopicsApi } from '../topics/types.js';
import type { FetchOptions, Workflows, WorkflowsApi } from '../workflows/types.js';

/** A `pg.Pool`. Gatun borrows connections from it and never ends it. */
export interface PostgresPool {
  connect(): Promise<unknown>;
}

export interface GatunConfig<
  P extends Providers = Providers,
  T extends Topics = Topics,
  W extends Workflows = Workflows,
  C extends string = string,
> {
  /** The path of a SQLite file, a `postgres://` URL, or your own pool. */
  database: string | PostgresPool;
  /** The PostgreSQL schema. Default `gatun`. */
  schema?: string;
  providers: P;
  topics?: T;
  categories?: Record<C, Category>;
  schedules?: Record<string, Schedule>;
  workflows?: W;
  /** How long finished messages are kept. Default 7 days, and 30 for failed ones. */
  retention?: { finished?: Duration; failed?: Duration };
  /** The largest payload or result, in bytes. Default 8 MiB. */
  maxPayloadBytes?: number;
  encryption?: Encryption;
  /** Holds `bulk` and each schedule, once per label. Default: the `GATUN_DISARM` variable. */
  disarm?: string;
  logger?: Logger;
  clock?: Clock;
  /** Read by `gatun serve` alone. */
  server?: object;
  aws?: object;
}

export interface WorkerOptions<ProviderName = string> {
  lanes?: readonly Lane[];
  providers?: readonly ProviderName[];
}

export interface Worker {
  /** Starts no more calls, waits up to `timeout` (30 s) for those under way, and records their outcomes. */
  stop(options?: { timeout?: Duration }): Promise<void>;
  /** Resolves once it has stopped. Rejects if it stopped by itself, because a newer release migrated the database. */
  readonly stopped: Promise<void>;
}

export interface Gatun<
  P extends Providers = Providers,
  T extends Topics = Topics,
  W extends Workflows = Workflows,
  C extends string = string,
> extends MessagesApi<P, C>,
    HoldsApi<keyof P & string, keyof W & string>,
    LimitsApi<P>,
    SuppressionsApi<C, keyof P & string>,
    ErasureApi,
    SessionsApi,
    KeysApi<keyof P & string>,
    StatusApi,
    EventsApi,
    TopicsApi<P, T, C>,
    AddressesApi,
    EndpointsApi<keyof P & string>,
    EndpointStatusApi,
    EncryptionApi,
    QueuesApi<P>,
    QueueStatusApi,
    SchedulesApi,
    WorkflowsApi<W> {
  readonly providers: P;
  /** Those that the config declares. */
  readonly topics: T;
  readonly clock: Clock;
  readonly maxPayloadBytes: number;
  startWorker(options?: WorkerOptions<keyof P & string>): Promise<Worker>;
  /**
   * Does what is due, waits for slots within `maxDuration` (55 s), stops as `Worker.stop` does, and says when
   * more will be due.
   */
  workOnce(
    options?: WorkerOptions<keyof P & string> & { maxDuration?: Duration; timeout?: Duration },
  ): Promise<{ nextDueAt: Date | null }>;
  /** A standard `fetch` through an `http` provider, under its limit. */
  fetch(provider: keyof P & string, options?: FetchOptions): typeof fetch;
  /** Resolves if the database takes a write, and rejects within 10 s if it is silent, full or read-only. */
  ping(): Promise<void>;
  /** Stops the workers as `Worker.stop` does, then lets go of the database. */
  close(options?: { timeout?: Duration }): Promise<void>;
}
