import type { Span } from '../core/index.js';
import { sql } from '../store/sql.js';
import type { Db } from '../store/store.js';
import { readFeeds } from '../topics/feed.js';

const MAX_FEEDS = 1000;

/**
 * By group, what waits and has yet to be admitted or made. A publication's group stands for its deliveries, unless
 * its subscribers have groups of their own.
 */
export async function countUnadmitted(
  db: Db,
  provider: string,
  arrivals: readonly Span[],
): Promise<Map<string, number>> {
  const feeds = await readFeeds(
    db,
    sql`SELECT * FROM gatun.feeds f WHERE provider = ${provider} AND stage <> 'done' AND remaining > 0
      AND NOT EXISTS (SELECT 1 FROM gatun.subscriptions WHERE cohort = f.cohort AND grp <> '')
      ORDER BY remaining DESC LIMIT ${MAX_FEEDS}`,
  );
  const counts = new Map<string, number>();
  for (const { grp, count } of [
    ...arrivals,
    ...feeds.map(({ terms, remaining }) => ({ grp: terms.grp, count: remaining })),
  ])
    if (grp) counts.set(grp, (counts.get(grp) ?? 0) + count);
  return counts;
}
