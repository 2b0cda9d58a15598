import { sum } from '../basics/collections.js';
import { must } from '../basics/errors.js';
import { cannotOpen } from '../basics/keyring.js';
import { NEVER, SECOND } from '../basics/time.js';
import {
  alertSealed,
  countReady,
  findObstacles,
  firstId,
  isInboxBehind,
  type Lock,
  type Obstacle,
  type Span,
  type Tx,
  type Uncounted,
} from '../core/index.js';
import { type Canary, newCanary, samplesWanted } from '../rules/blame/canary.js';
import { type PerLane, perLane, URGENT } from '../rules/lanes.js';
import type { Policy } from '../rules/policy.js';
import { sql } from '../store/sql.js';
import { Expansion } from './expand.js';
import { breadthOf, closeFeed, deadlineOfWave, type Feed, waveOf } from './feed.js';
import { feedsForTurn, noteProgress } from './feeds-for-turn.js';
import { findFirstBehind, lineOf, moveUp, SUBSCRIBERS_PER_TURN } from './lines.js';
import { saveFeeds } from './open-feeds.js';

/** Messages that a feed keeps ready beyond the turn's demand. A cohort this small is expanded at once. */
const LOOKAHEAD = 128;
const SAMPLE_PATIENCE = 2 * SECOND;
/** A wave that has under one in so many of its cohort would take too many draws, so its sample is its first subscribers. */
const TOO_RARE = 1000;

export const HAS_FEEDS_AT_WORK = sql`
  EXISTS (SELECT 1 FROM gatun.feeds WHERE provider = p.name AND stage IN ('new', 'open', 'behind', 'held') AND stage <> 'done')`;
export const HAS_NEW_FEEDS = sql`
  EXISTS (SELECT 1 FROM gatun.feeds WHERE provider = p.name AND stage = 'new' AND stage <> 'done')`;

/** Has each of a provider's publications make the messages that this turn could use. */
export async function supply(lock: Lock, demand: PerLane<number>, policy: Policy): Promise<void> {
  const { now } = lock;
  const feeds = await feedsForTurn(lock);
  if (feeds.length === 0) return;

  const large = feeds.filter(({ remaining }) => remaining > LOOKAHEAD);
  const sharing = perLane((lane) => Math.max(1, large.filter((feed) => feed.lane === lane).length));
  const shareOf = ({ lane }: Feed) => Math.ceil(demand[lane] / sharing[lane]);
  const [obstacles, firstBehind, ...counts] = await Promise.all([
    obstaclesOfFeeds(lock, feeds),
    findFirstBehind(lock, feeds),
    ...large.map((feed) => countReady(lock, { ...feed.terms, lane: feed.lane }, shareOf(feed) + 1)),
  ]);
  const ready = new Map(large.map((feed, index) => [feed, counts[index]]));
  const expansion = new Expansion(lock, feeds, policy);
  const occupied = new Set<string>();
  const changed: Feed[] = [];
  for (const feed of feeds) {
    const before = JSON.stringify([feed.stage, feed.progress]);
    const line = lineOf(feed);
    if (feed.expiresAt !== null && feed.expiresAt <= now) await closeFeed(lock, feed, 'expired');
    else if (obstacles.get(feed) === 'hold') feed.stage = 'held';
    else if (feed.terms.sample) await drawProbe(lock, expansion, feed, feed.terms.sample);
    else if (occupied.has(line) || (firstBehind.get(line) ?? feed.publication) < feed.publication)
      feed.stage = 'behind';
    else {
      // Behind an outage or a guard none counts as ready, and a few are enough to probe with.
      const made = obstacles.has(feed) ? feed.progress.counts.waiting : (ready.get(feed) ?? 0);
      await advance(lock, expansion, feed, { demand: shareOf(feed), ready: made }, policy).catch((error) =>
        leaveToOthers(lock, error),
      );
      if (feed.stage === 'new') feed.stage = 'open';
      if (feed.stage === 'open') occupied.add(line);
    }
    if (JSON.stringify([feed.stage, feed.progress]) !== before) changed.push(feed);
  }
  saveFeeds(lock, changed);
  moveUp(
    lock,
    feeds.filter((feed) => firstBehind.has(lineOf(feed)) && !occupied.has(lineOf(feed))),
  );
  if (expansion.work > 0) noteProgress(lock);
}

/** A hold on one group stops that group's queue, and never the expansion. */
export async function obstaclesOfFeeds(lock: Lock, feeds: readonly Feed[]): Promise<Map<Feed, Obstacle>> {
  const obstacles = await findObstacles(
    lock,
    feeds.map((feed) => ({ ...feed.terms, lane: feed.lane, grp: '', feed })),
  );
  return new Map([...obstacles].map(([{ feed }, obstacle]) => [feed, obstacle]));
}

async function advance(
  lock: Lock,
  expansion: Expansion,
  feed: Feed,
  { demand, ready }: { demand: number; ready: number },
  policy: Policy,
): Promise<void> {
  const { terms, progress } = feed;
  const { guard } = policy;
  const untouched = progress.cursor === 0 && progress.drawn === 0;
  if (untouched && guard && feed.lane !== URGENT && breadthOf(terms) > guard.sample) {
    progress.canary ??= newCanary(guard, Number.MAX_SAFE_INTEGER);
  }

  const { canary } = progress;
  // The deliveries that earlier publications made at once come through the inbox, and must be first in their queues.
  const mustWait = untouched && isInboxBehind(lock, feed.lane, terms.createdAt);
  if (mustWait || expansion.work >= SUBSCRIBERS_PER_TURN) lock.hasMoreToDo = true;
  else if ((deadlineOfWave(feed) ?? NEVER) <= lock.now) {
    // What is left of this wave is only counted.
    await expansion.next(feed, SUBSCRIBERS_PER_TURN);
    lock.hasMoreToDo = true;
  } else if (canary?.state === 'sampling') await drawCanary(lock, expansion, feed, canary, policy);
  else {
    const wanted = ready > demand ? 0 : Math.min(SUBSCRIBERS_PER_TURN, demand - ready + LOOKAHEAD + 1);
    const spans = wanted > 0 ? await expansion.next(feed, wanted) : [];
    // Filters may have let too few through, or the groups that they are in may all prove to be blocked.
    const mayRunDry = countOf(spans.filter(({ grp }) => grp === '')) + ready <= demand;
    lock.hasMoreToDo ||= feed.stage !== 'done' && wanted > 0 && mayRunDry;
  }
}

/** A filter needs a payload that this process has no key for. */
function leaveToOthers(lock: Lock, error: unknown): void {
  if (!cannotOpen(error)) throw error;
  alertSealed(lock, error.message);
}

/**
 * A delivery in a held group gives no answer, so another is drawn in its place. So it is for one that is slow to be
 * answered, where each group has an endpoint of its own.
 */
async function drawCanary(
  lock: Lock,
  expansion: Expansion,
  feed: Feed,
  canary: Canary,
  { isolated }: Policy,
): Promise<void> {
  const byGroup = new Map(
    feed.progress.sampleByGroup?.map(([grp, open, all = open]) => [grp, { open, all }]),
  );
  const groups = [...byGroup.keys()].map((grp) => ({ ...feed.terms, lane: feed.lane, grp }));
  const isLate = isolated && canary.drawnAt !== undefined && lock.now >= canary.drawnAt + SAMPLE_PATIENCE;
  const obstacles = await findObstacles(lock, groups);
  const stopped = groups.filter(
    (group) => obstacles.get(group) === 'hold' || (isLate && byGroup.get(group.grp)?.open),
  );
  const held = new Set(stopped.map(({ grp }) => grp));
  const stuck = sum([...held].map((grp) => must(byGroup.get(grp)).open));
  if (isolated) lock.takeTurnAt((isLate ? lock.now : (canary.drawnAt ?? lock.now)) + SAMPLE_PATIENCE);
  if (stuck > 0) canary.slow = true;
  const wanted = samplesWanted({ ...canary, open: canary.open - stuck });
  if (wanted === 0) return;

  const isRare = (waveOf(feed)?.size ?? NEVER) * TOO_RARE < feed.terms.upTo;
  const spans = await (isRare ? expansion.next(feed, wanted) : expansion.sample(feed, wanted, held));
  canary.fromId = Math.min(canary.fromId, ...spans.map(firstId));
  canary.open += countOf(spans);
  canary.drawnAt = lock.now;
  for (const { grp, count } of spans) {
    const { open = 0, all = 0 } = byGroup.get(grp) ?? {};
    if (grp) byGroup.set(grp, { open: open + count, all: all + count });
  }
  if (byGroup.size > 0)
    feed.progress.sampleByGroup = [...byGroup].map(([grp, { open, all }]) => [grp, open, all]);
  // Too few may have been drawn, or their groups may prove to be held.
  lock.hasMoreToDo ||= feed.stage !== 'done' && countOf(spans.filter(({ grp }) => grp === '')) < wanted;
}

async function drawProbe(lock: Lock, expansion: Expansion, feed: Feed, sample: number): Promise<void> {
  for (let made = 0; made < sample && feed.stage !== 'done'; )
    made += countOf(await expansion.sample(feed, sample - made));
  await closeFeed(lock, feed, 'skipped');
}

function countOf(spans: readonly Span[]): number {
  return sum(spans.map(({ count }) => count));
}

export function unexpanded({ db }: Tx): Promise<Uncounted[]> {
  return db.all<Uncounted>(sql`
    SELECT provider, lane, count, COALESCE(due_at, (SELECT created_at FROM gatun.publications WHERE id = oldest)) AS due_at FROM (
      SELECT provider, lane, SUM(remaining) AS count, MIN(publication) AS oldest, MIN(due_at) AS due_at FROM gatun.feeds
      WHERE stage <> 'done' GROUP BY provider, lane, due_at IS NULL) AS lanes
    UNION ALL SELECT c.provider, p.lane, SUM(c.size * p.count), MIN(p.due_at) FROM (
      SELECT topic, lane, COUNT(*) AS count, MIN(due_at) AS due_at FROM gatun.publications
      WHERE due_at IS NOT NULL GROUP BY topic, lane) AS p
    JOIN gatun.topics t ON t.name = p.topic JOIN gatun.cohorts c ON c.topic_id = t.id AND c.stage = 'open' AND c.size > 0
    GROUP BY c.provider, p.lane`);
}
