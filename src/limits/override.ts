import type { GroupSettings } from '../adapters/settings.js';
import type { GroupRules } from '../rules/policy.js';

/** What `setGroup` has stored, as it takes it. */
export function presentOverride({
  windows,
  concurrency,
  ordered,
}: Partial<GroupRules>): GroupSettings | undefined {
  const stored = Object.entries({ limit: windows?.map(({ text }) => text), concurrency, ordered }).filter(
    ([, value]) => value !== undefined,
  );
  return stored.length > 0 ? Object.fromEntries(stored) : undefined;
}
