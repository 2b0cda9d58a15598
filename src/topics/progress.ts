import { groupBy } from '../basics/collections.js';
import {
  alert,
  feedOf,
  GUARD,
  type HoldRow,
  type Lock,
  type Move,
  placeHold,
  type Span,
  undoMassFailure,
} from '../core/index.js';
import { type Canary, inDoubt, judgeSample, newCanary } from '../rules/blame/canary.js';
import { sql } from '../store/sql.js';
import { followFallbacks } from './fallback-counts.js';
import { closeFeed, type Feed, feedKeyOf, isStaggered, left, type Progress } from './feed.js';
import { noteProgress } from './feeds-for-turn.js';
import { feedsByKey, reconsiderFeeds, saveFeeds } from './open-feeds.js';
import { cohortName } from './rows.js';

/** Keeps each feed's counts, and lets its canary judge the answers. */
export async function followDeliveries(lock: Lock, moves: readonly Move[]): Promise<void> {
  followFallbacks(lock, moves);
  const own = moves.flatMap((move) => {
    const owner = feedOf(move.span.owner);
    return owner ? { move, owner } : [];
  });
  const byFeed = groupBy(own, ({ owner }) => `${owner.id} ${owner.cohort}`);
  const feeds = await feedsByKey(
    lock,
    [...byFeed.values()].map(([{ owner }]) => feedKeyOf(owner)),
  );
  if (feeds.length > 0) noteProgress(lock);
  for (const feed of feeds) {
    const { progress } = feed;
    for (const { move } of byFeed.get(`${feed.terms.owner.id} ${feed.cohort}`) ?? []) {
      const { span, from, to, ending } = move;
      if (from) progress.counts[from] -= span.count;
      if (to) progress.counts[to] += span.count;
      else progress.fellBack = (progress.fellBack ?? 0) + span.count;
      if (ending?.cause && feed.terms.sample) {
        progress.causes = {
          ...progress.causes,
          [ending.cause]: (progress.causes?.[ending.cause] ?? 0) + span.count,
        };
      }
      if (from === to) progress.hasSleepers = true;
      followGroup(progress, move);
      if (progress.canary) progress.canary = follow(progress.canary, move, lock.now);
    }
    await judge(lock, feed);
    if (progress.canary?.state === 'passed') progress.sampleByGroup = undefined;
    // The last of what its canary held has expired or been cancelled, so the hold can go.
    if (progress.canary?.state === 'held' && left(feed) === 0) await closeFeed(lock, feed, 'skipped');
  }
  saveFeeds(lock, feeds);
}

/** One that must wait for its category's hours leaves the sample, by a move from `waiting` to `waiting`. */
function isOfSample({ fromId }: Canary, { lastId, owner }: Span): boolean {
  return lastId >= fromId && feedOf(owner)?.hasCanary !== false;
}

function followGroup({ canary, sampleByGroup }: Progress, { span, from, to, ending }: Move): void {
  const entry = canary && isOfSample(canary, span) && sampleByGroup?.find(([grp]) => grp === span.grp);
  if (entry) entry[1] += ending || from === to ? -span.count : from === 'failed' ? span.count : 0;
  if (entry && from === to) entry[2] = (entry[2] ?? span.count) - span.count;
}

/**
 * A sample of the zones whose time has come may be one tenant's list, which says nothing of the others. The guard then
 * judges that tenant alone.
 */
function isOfOneTenant({ terms, progress }: Feed, { rules }: Canary): boolean {
  return (
    (isStaggered(terms) || progress.hasSleepers === true) &&
    (progress.sampleByGroup ?? []).some(([grp, , all = 0]) => grp !== terms.grp && 2 * all > rules.sample)
  );
}

function follow(canary: Canary, { span, from, to, ending }: Move, now: number): Canary {
  const failure = ending?.cause === 'rejected' || ending?.cause === 'gone' || ending?.cause === 'suspect';
  if (canary.state === 'passed') {
    if (!failure && !(to === 'sent' && canary.tally)) return canary;
    for (let answer = 0; answer < Math.min(span.count, canary.rules.sample); answer++) {
      if (inDoubt(canary, failure, now)) return newCanary(canary.rules, Number.MAX_SAFE_INTEGER);
    }
  } else if (isOfSample(canary, span)) {
    if (ending || from === to) canary.open -= span.count;
    else if (from === 'failed') canary.open += span.count;
    else if (to === 'waiting' && span.attempts) canary.slow = true;
    if (to === 'sent') canary.sent += span.count;
    if (failure) {
      canary.failed += span.count;
      canary.lastFailure = `${ending.cause}: ${ending.detail}`;
    }
  }
  return canary;
}

async function judge(lock: Lock, feed: Feed): Promise<void> {
  const { provider, terms, progress } = feed;
  const { canary } = progress;
  if (canary?.state !== 'sampling') return;
  const verdict = isOfOneTenant(feed, canary) ? 'passed' : judgeSample(canary);
  // With nobody left to reach there is nothing to hold.
  if (verdict === 'held' && feed.stage === 'done' && canary.open <= canary.rules.sample) return;
  canary.state = verdict;
  if (verdict === 'sampling') return;
  lock.hasMoreToDo = true;
  if (verdict === 'passed') return;
  const { failed, sent, lastFailure } = canary;
  const reason = `${failed} of ${failed + sent} sampled addresses in "${cohortName(terms)}" failed for good. The last was ${lastFailure}`;
  await placeHold(lock.tx, {
    provider,
    topic: terms.source.topic,
    publication: terms.owner.id,
    cohort: feed.cohort,
    kind: 'canary',
    reason,
    author: GUARD,
    since: terms.createdAt,
  });
  alert(lock, { detail: `The canary holds a publication to ${terms.source.topic}. ${reason}` });
}

/** Lets held feeds go on. A cohort whose canary was lifted is sampled again, starting with those that failed. */
export async function releaseFeeds(lock: Lock, holds: readonly HoldRow[], anyway: boolean): Promise<number> {
  const { provider } = lock;
  noteProgress(lock);
  const canaries = holds.filter(({ kind }) => kind === 'canary');
  const feeds = await feedsByKey(
    lock,
    canaries.map(({ publication: id, cohort }) => feedKeyOf({ id, cohort })),
  );
  const afresh: Partial<Canary> = { state: 'sampling', sent: 0, failed: 0, slow: false };
  for (const { progress } of feeds)
    Object.assign(progress.canary ?? {}, anyway ? { state: 'passed', anyway } : afresh);
  let replayed = 0;
  for (const hold of anyway ? [] : canaries) replayed += await undoMassFailure(lock, hold);
  saveFeeds(lock, feeds);
  reconsiderFeeds(lock, sql`provider = ${provider} AND stage = 'held' AND stage <> 'done'`);
  return replayed;
}
