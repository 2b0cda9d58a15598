import type { Known } from '../basics/names.js';
import type { Page, PageQuery } from '../basics/page.js';
import type { Suppression } from '../core/index.js';

export interface SuppressionsApi<C extends string = string, ProviderName extends string = string> {
  listSuppressions<Name extends string = string>(
    query?: PageQuery & { provider?: Known<Name, ProviderName>; to?: string; kind?: Suppression['kind'] },
  ): Promise<Page<Suppression>>;
  /**
   * Lets one address, or all of a provider's, be sent to again, with the subscriptions it had.
   * An opt-out is lifted only by naming its address with `optedIn`, at the person's own request. One that has a
   * `group`, `category` or `topic` is lifted only by naming those too, which lifts no other.
   */
  restore<Name extends string = string>(target: {
    provider: Known<Name, ProviderName>;
    to?: string;
    optedIn?: boolean;
    /** Only this group's, or with `null` only the one that has no group. */
    group?: string | null;
    category?: C;
    topic?: string;
    /** Only the one that ended this subscription. */
    subscription?: string;
  }): Promise<{ restored: number }>;
  /** Records that an address is dead, as the verdict `gone` would: for one group, or for all. `restore` undoes it. */
  suppress<Name extends string = string>(target: {
    provider: Known<Name, ProviderName>;
    to: string;
    group?: string;
    detail?: string;
  }): Promise<void>;
  /** Records that the person asked for no more messages through this provider: at all, or in one group, category or both. */
  optOut<Name extends string = string>(target: {
    provider: Known<Name, ProviderName>;
    to: string;
    group?: string;
    category?: C;
    detail?: string;
  }): Promise<void>;

  /**
   * `optOut` for a stream of addresses, with no events. Returns how many were new. Running it again is safe, and
   * if it fails, those before the fault stay opted out.
   */
  importOptOuts<Name extends string = string>(
    options: { provider: Known<Name, ProviderName> },
    addresses: Iterable<string> | AsyncIterable<string>,
  ): Promise<{ imported: number }>;
}
