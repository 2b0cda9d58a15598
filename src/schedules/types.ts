import type { Page, PageQuery } from '../basics/page.js';
import type { AddressedMessage } from '../messages/types.js';
import type { Lane } from '../rules/lanes.js';
import type { PublicationInput } from '../topics/types.js';

/** Give exactly one of `send`, `publish` and `run`. */
export interface Schedule {
  cron: string;
  /** An IANA name. Default UTC. */
  timezone?: string;
  lane: Lane;
  send?: Omit<AddressedMessage, 'lane' | 'sendAt' | 'idempotencyKey' | 'dedupe'>;
  publish?: Omit<PublicationInput, 'lane' | 'sendAt' | 'sendAtLocal' | 'idempotencyKey' | 'dedupe'> & {
    topic: string;
  };
  run?: { workflow: string; input?: unknown; singletonKey?: string; group?: string };
}

export interface StoredSchedule extends Schedule {
  /** The group of what it sends, publishes or starts. */
  group?: string;
}

export const SCHEDULE_STATES = ['active', 'held', 'removed', 'late', 'failing'] as const;

export interface ScheduleView {
  name: string;
  /** It comes from `putSchedule`, and not from a config. */
  stored?: true;
  group?: string;
  cron: string;
  timezone: string;
  lane: Lane;
  action: { kind: 'send' | 'publish' | 'run'; target: string };
  /**
   * - `held`: it is paused, or what it makes is held.
   * - `removed`: it has left the config.
   * - `late`: no worker has fired it on time.
   * - `failing`: it has a `lastError`.
   */
  state: (typeof SCHEDULE_STATES)[number];
  /** The schedule itself is paused, so its firings are skipped. */
  held: boolean;
  /** Why the latest firing made nothing, or why what it made failed. */
  lastError?: { at: string; detail: string };
  nextAt?: string;
  lastAt?: string;
  /** The message, publication or run of the last firing. */
  lastId?: string;
}

export type ScheduleDetails = ScheduleView & Pick<Schedule, 'send' | 'publish' | 'run'>;

export interface ScheduleQuery extends PageQuery {
  group?: string;
}

export interface SchedulesApi {
  /**
   * Stores a schedule in the database, or replaces the one of that name.
   *
   * @example
   * await gatun.putSchedule('report-acme', {
   *   cron: '0 9 * * MON',
   *   lane: 'bulk',
   *   group: 'acme',
   *   run: { workflow: 'report', input: 'acme' },
   * });
   */
  putSchedule(name: string, schedule: StoredSchedule): Promise<void>;
  getSchedule(name: string): Promise<ScheduleDetails | undefined>;
  /** What its firings have made goes on. */
  deleteSchedule(name: string): Promise<{ deleted: boolean }>;
  /** With no query, only the config's. */
  listSchedules(): Promise<ScheduleView[]>;
  /** The config's and then the stored ones, each by name. */
  listSchedules(query: ScheduleQuery): Promise<Page<ScheduleView>>;
}
