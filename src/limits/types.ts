import type { Providers } from '../adapters/adapter.js';
import type { GroupSettings } from '../adapters/settings.js';
import type { Page, PageQuery } from '../basics/page.js';
import type { Hold } from '../core/index.js';
import type { Limit } from '../rules/limit.js';
import type { LaneStatus, ProviderStatus, Stop, WaitingFor } from '../status/types.js';

export interface GroupSummary {
  group: string;
  waiting: number;
  /** Those that are still kept. */
  failed: number;
  /** Its own outages and rests. */
  stops: Stop[];
  /** The holds in force that name it. */
  holds: Hold[];
  /** In cost a second, while throttling has taught it a pace. */
  learnedRate?: number;
}

export interface GroupStatus extends GroupSummary, Pick<ProviderStatus, 'limits' | 'concurrency'> {
  provider: string;
  /** Those of the config's `perGroup`. */
  configuredLimits: string[];
  ordered?: boolean;
  /** What `setGroup` has stored. */
  override?: GroupSettings;
  /** When its oldest message became due, and what that waits for. */
  oldestDueAt?: string;
  waitingFor?: WaitingFor;
  /** That of a lane whose failing calls are all this group's. */
  failing?: LaneStatus['failing'];
}

export interface GroupQuery extends PageQuery {
  /** Which groups to list, the worst first. Default `backlog`. */
  by?: 'backlog' | 'failures' | 'stops';
}

export interface LimitsApi<P extends Providers> {
  /** Replaces the provider's whole `limit`, for all workers and across restarts. `null` goes back to the config. */
  setLimit(provider: keyof P & string, limit: Limit | null): Promise<void>;
  /** Overrides `perGroup` for one group. `null` removes the override. */
  setGroup(provider: keyof P & string, group: string, settings: GroupSettings | null): Promise<void>;
  /** What `setGroup` has stored, if anything. */
  getGroup(provider: keyof P & string, group: string): Promise<GroupSettings | undefined>;
  /** The groups that have a backlog, failures or stops. */
  listGroups(provider: keyof P & string, query?: GroupQuery): Promise<Page<GroupSummary>>;
  /** Any name is a group, so one that has had no message has zeros. */
  groupStatus(provider: keyof P & string, group: string): Promise<GroupStatus>;
}
