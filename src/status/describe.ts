import { sum } from '../basics/collections.js';
import { isoTime, NEVER } from '../basics/time.js';
import {
  ANY_LANE,
  type HoldRow,
  MESSAGE_STATES,
  noMessages,
  SOURCE_SCOPES,
  type Uncounted,
} from '../core/index.js';
import type { Found } from '../rules/blame/scopes.js';
import type { Charge } from '../rules/cost.js';
import { LANE_INDEXES, LANES, type Lane, type LaneIndex } from '../rules/lanes.js';
import { chargeOf, explainHold, nameOf } from './explain.js';
import { explainHealth, type Outlook } from './outlook.js';
import { estimateFinish, ratesOf, recentRate } from './rates.js';
import type { Troubles } from './stops.js';
import type { LaneStatus, ProviderStatus, WaitingFor } from './types.js';
import { describeWindows } from './windows.js';

/** When the first message of one queue became due. `inLine` is 1 if it is in the inbox or in line for a slot. */
export type Front = Omit<Uncounted, 'count'> & {
  inLine?: number;
  readyAt?: number | null;
  render?: string | null;
  isRetry?: number;
  cost?: number;
  units?: string | null;
};

export function describeProvider(
  outlook: Outlook,
  type: string,
  holds: HoldRow[],
  fronts: Front[],
  { records, ...troubles }: Troubles,
): ProviderStatus {
  const { state, now, limits, meter } = outlook;
  const counts = noMessages();
  for (const each of MESSAGE_STATES) counts[each] = sum(state.counts.map((lane) => lane[each]));
  const lanes = LANE_INDEXES.map(
    (lane) => [LANES[lane], describeLane(outlook, lane, holds, fronts, records)] as const,
  );
  const rates = ratesOf(outlook);
  const stuck = lanes.some(
    ([, { waitingFor }]) => waitingFor && !['limit', 'turn', 'concurrency'].includes(waitingFor.reason),
  );
  const partlyHeld = holds.some((hold) => hold.provider === outlook.name && isMassFailure(hold));
  const finishAt =
    stuck || partlyHeld || troubles.stops.length > 0
      ? undefined
      : estimateFinish(outlook, counts.waiting, nextCharge(fronts));
  return {
    type,
    counts,
    lanes: Object.fromEntries(lanes) as Record<Lane, LaneStatus>,
    verdicts: state.verdicts,
    limits: describeWindows(limits.windows, meter, now),
    ...(outlook.statedLimit && { configuredLimits: outlook.statedLimit.map(({ text }) => text) }),
    ...(limits.concurrency && { concurrency: limits.concurrency }),
    overdue: outlook.overdue,
    ...troubles,
    rates,
    ...(finishAt && { estimatedFinishAt: isoTime(finishAt) }),
  };
}

function describeLane(
  outlook: Outlook,
  lane: LaneIndex,
  holds: HoldRow[],
  fronts: Front[],
  records: Found[],
): LaneStatus {
  const { waiting, sending, sent } = outlook.state.counts[lane];
  const own = fronts.filter((front) => front.lane === lane);
  const dueAt = Math.min(NEVER, ...own.map((front) => front.dueAt));
  return {
    waiting,
    sending,
    sent,
    workers: outlook.workers(lane),
    ...(dueAt <= outlook.now && { oldestDueAt: isoTime(dueAt) }),
    ...(waiting > 0 && { waitingFor: explainLane(outlook, lane, holds, dueAt, own, records) }),
  };
}

function explainLane(
  outlook: Outlook,
  lane: LaneIndex,
  holds: HoldRow[],
  dueAt: number,
  fronts: Front[],
  records: Found[],
): WaitingFor {
  const { name, state, now } = outlook;
  const touching = holds.filter(
    (hold) => (hold.provider || name) === name && (hold.lane === lane || hold.lane === ANY_LANE),
  );
  const whole = touching.find(
    (hold) => !hold.grp && !hold.backlog && SOURCE_SCOPES.every((scope) => !hold[scope]),
  );
  if (whole) return explainHold(whole);
  const obstacle = outlook.obstacle(lane, nextCharge(fronts));
  if (obstacle) return obstacle;
  // A stop on a part of the lane is its reason only while nothing else could go.
  const couldGo = fronts.some(({ inLine, readyAt }) => inLine && (readyAt ?? now) <= now);
  const stopped = records
    .filter(({ scope }) => (scope.lane ?? lane) === lane && (!couldGo || scope.grp === undefined))
    .map(({ scope, health }) => explainHealth(health, { lane }, nameOf(name, scope), now))
    .find(Boolean);
  if (stopped && state.counts[lane].sending <= 1) return stopped;
  const unrendered = fronts.map(({ render }) => outlook.missingRender(render)).find(Boolean);
  if (unrendered && state.counts[lane].sending === 0) return unrendered;
  if (dueAt > now && dueAt < NEVER) {
    const reason = fronts.some(({ isRetry }) => isRetry) ? 'backoff' : 'sendAt';
    return { reason, detail: 'They are scheduled for later, or wait for a retry.', until: isoTime(dueAt) };
  }
  // A hold on a part of the lane is the likely reason only if nothing in the lane moves.
  const part = touching.find(isMassFailure) ?? touching[0];
  const isStill =
    state.counts[lane].sending === 0 &&
    (!fronts.some(({ inLine }) => inLine) || recentRate(outlook, [lane]) === 0);
  if (part && isStill) return explainHold(part);
  return outlook.line(lane, 0);
}

/** The estimate of a message at the front stands for those behind it. */
function nextCharge(fronts: readonly Front[]): Charge {
  return chargeOf({ units: fronts.find(({ inLine, units }) => inLine && units)?.units });
}

/** Such a hold has messages behind it, whatever else is moving. */
function isMassFailure({ kind }: HoldRow): boolean {
  return kind === 'canary' || kind === 'guard';
}
