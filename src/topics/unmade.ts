import { sum } from '../basics/collections.js';
import type { Supplier, Unmade } from '../core/index.js';
import { sql } from '../store/sql.js';
import { type Feed, isStaggered, readFeeds, waveOf } from './feed.js';

const FEEDS_READ = 100;

export const readUnmade: Supplier['unmade'] = async ({ db }, provider) => {
  const feeds = await readFeeds(
    db,
    sql`SELECT * FROM gatun.feeds WHERE provider = ${provider} AND stage <> 'done' LIMIT ${FEEDS_READ}`,
  );
  return feeds.map(unmadeOf);
};

/** Filters are taken to pass over the same share of the rest as they have so far. */
export function unmadeOf(feed: Feed): Unmade {
  const { provider, lane, stage, remaining, expiresAt, terms, progress } = feed;
  const { grp, source, owner, cost, bytes, salt, listed } = terms;
  const seen = sum(Object.values(progress.counts));
  const dueAt = waveOf(feed)?.dueAt ?? terms.createdAt;
  return {
    provider,
    lane,
    grp,
    source,
    owner,
    cost,
    bytes,
    salt,
    lastId: 0,
    count: listed || seen === 0 ? remaining : remaining * (1 - progress.counts.skipped / seen),
    stage: stage === 'later' ? 'delayed' : 'ready',
    rank: dueAt,
    expiresAt: expiresAt ?? undefined,
    isStaggered: isStaggered(terms),
  };
}
