import { groupBy, sum } from '../basics/collections.js';
import {
  DIRECT,
  type HoldsOn,
  publicationOf,
  type QueueFront,
  readFronts,
  readGroupRows,
  readHolds,
  readLeasesBefore,
  readSleepers,
  readUncounted,
  readWaiting,
  type Span,
  type Tx,
  toGate,
  type Uncounted,
  type Unmade,
} from '../core/index.js';
import type { GroupGate } from '../rules/group-gate.js';
import { LANE_INDEXES } from '../rules/lanes.js';
import { usualAtMost, withUnfinished } from '../rules/recent-calls.js';
import { type Bounds, countOf } from '../rules/throughput.js';
import type { Outlook } from './outlook.js';

/** Samples, so that a read costs the same behind any backlog. Fewer for a message, which is read often, and for a pull queue, which has no estimate. */
export const SPANS_READ = { provider: 1000, message: 100, queue: 20 };

/** What is needed to say why some messages of one provider wait. */
export interface Surroundings {
  outlook: Outlook;
  holdsOn: HoldsOn;
  gateOf(grp: string): GroupGate;
}

/** What waits at one provider: all of it, or of a long backlog a sample. */
export interface Backlog extends Surroundings {
  /** The fronts of the queues that are next in line come first. */
  spans: Span[];
  /** The same spans by `feedNameOf`. */
  byFeed: ReadonlyMap<string | undefined, Span[]>;
  unmade: Unmade[];
  /** How many messages have been admitted, and are not in `spans`. */
  unread: number;
  uncounted: Uncounted[];
  fronts: QueueFront[];
  callTimes: Bounds['callTimes'];
  /** That of a group with no settings of its own, for messages whose group is not known. */
  anyGroup: GroupGate;
}

export async function readSurroundings(
  { db }: Tx,
  outlook: Outlook,
  spans: readonly Span[],
): Promise<Surroundings> {
  const { name, limits, now } = outlook;
  const [holdsOn, rows] = await Promise.all([
    readHolds(db, name, spans),
    readGroupRows(db, name, [...new Set(spans.map(({ grp }) => grp))]),
  ]);
  const gates = new Map<string, GroupGate>();
  const gateOf = (grp: string) => {
    const gate = gates.get(grp) ?? toGate(rows.get(grp) ?? {}, limits, now);
    gates.set(grp, gate);
    return gate;
  };
  return { outlook, holdsOn, gateOf };
}

/** `also` are other spans whose holds and groups are needed. A caller that reads several backlogs passes `allUncounted`. */
export async function readBacklog(
  tx: Tx,
  outlook: Outlook,
  {
    also = [],
    allUncounted,
    most = SPANS_READ[outlook.isQueue ? 'queue' : 'provider'],
  }: { most?: number; also?: readonly Span[]; allUncounted?: readonly Uncounted[] } = {},
): Promise<Backlog> {
  const { db } = tx;
  const { name, state } = outlook;
  const lanes = LANE_INDEXES.filter((lane) => state.counts[lane].waiting > 0).map((lane) => ({
    provider: name,
    lane,
  }));
  const [inQueues, asleep, unmade, all, callTimes] = await Promise.all([
    readFronts(db, lanes),
    readSleepers(db, lanes),
    tx.seams.supplier.unmade(tx, name),
    allUncounted ?? readUncounted(tx),
    readCallTimes(tx, outlook),
  ]);
  const fronts = [...inQueues, ...asleep];
  const keys = fronts.map(({ lastId }) => lastId);
  const spans = lanes.length > 0 ? await readWaiting(db, name, keys, most) : [];
  const isSample = spans.length >= most;
  return {
    ...(await readSurroundings(tx, outlook, [...spans, ...unmade, ...also])),
    spans,
    byFeed: groupBy(spans, feedNameOf),
    unmade,
    unread: isSample ? sum(state.counts.map(({ waiting }) => waiting)) - countOf(spans) : 0,
    uncounted: all.filter(({ provider }) => provider === name),
    fronts,
    callTimes,
    anyGroup: toGate({}, outlook.limits, outlook.now),
  };
}

async function readCallTimes({ db }: Tx, { state, now }: Outlook): Promise<Bounds['callTimes']> {
  const { callTimes, workers } = state;
  if (!callTimes) return undefined;
  const slow = await readLeasesBefore(db, Object.keys(workers), now - usualAtMost(callTimes));
  const calls = slow.map(({ leasedAt, spans }) => ({ age: now - leasedAt, count: countOf(spans) }));
  return { least: callTimes, most: withUnfinished(callTimes, calls) };
}

/** The same for the deliveries of one publication to one cohort, made or not. */
export function feedNameOf({ owner }: Pick<Span, 'owner'>): string | undefined {
  const feed = publicationOf(owner);
  return feed && `${feed.id} ${feed.cohort}`;
}

/** Stands for messages of which only the lane and the first due time are known. */
export function standIn({ provider, lane, count, dueAt }: Uncounted): Span {
  return {
    provider,
    lane,
    count,
    rank: dueAt,
    stage: 'inbox',
    lastId: 0,
    grp: '',
    source: DIRECT,
    cost: 1,
    bytes: 0,
    salt: 0,
  };
}
