import { sum } from '../basics/collections.js';
import { isoTime } from '../basics/time.js';
import {
  countAhead,
  deadlineOf,
  describeScope,
  firstId,
  type HoldRow,
  readAddresses,
  readFronts,
  readGroup,
  readHolds,
  readProviderStates,
  readTime,
  type Span,
  stopId,
  subjectOf,
  type Tx,
  toGate,
} from '../core/index.js';
import { candidateFor } from '../rules/blame/probes.js';
import { type Scope, Scopes } from '../rules/blame/scopes.js';
import type { Charge } from '../rules/cost.js';
import { describeAmount } from '../rules/cost.js';
import type { GroupGate } from '../rules/group-gate.js';
import { LANE_INDEXES } from '../rules/lanes.js';
import { pacedWindow, quotas } from '../rules/limit.js';
import type { ProviderDescription } from '../runtime/runtime.js';
import { sql } from '../store/sql.js';
import { explainNotification } from './notifications.js';
import { explainHealth, Outlook } from './outlook.js';
import type { WaitingFor } from './types.js';

/** Why one waiting message has not gone. */
export async function explainMessage(
  tx: Tx,
  span: Span,
  id: number,
  description: ProviderDescription | undefined,
): Promise<WaitingFor> {
  const { db } = tx;
  const { provider, grp, lane } = span;
  if (span.attempts?.sent) {
    const detail = `It was sent through ${provider}, and takes its next step unless a receipt says that it was delivered.`;
    return { reason: 'receipt', detail, until: isoTime(deadlineOf(span)) };
  }
  const [now, holdsOn, states, group, spansAhead, addresses] = await Promise.all([
    readTime(tx),
    readHolds(db, provider, [span]),
    readProviderStates(db, [provider]),
    readGroup(db, provider, grp),
    countAhead(db, span),
    readAddresses(db, [{ lastId: id, count: 1 }]),
  ]);
  const [hold] = holdsOn(span);
  if (hold) return explainHold(hold);

  if (span.attempts?.sealedUntil !== undefined && span.attempts.sealedUntil === span.wakeAt)
    return {
      reason: 'worker',
      detail: 'The worker that took it has no key for it, or it is damaged.',
      until: isoTime(span.wakeAt),
    };

  const outlook = new Outlook(provider, states.get(provider), now, description);
  const gate = toGate(group, outlook.limits, now);
  const ahead = spansAhead + id - firstId(span);
  const inHigherLanes = sum(outlook.state.counts.slice(0, lane).map(({ waiting }) => waiting));
  const subject = subjectOf(span, addresses.get(id));
  const scopes = new Scopes(
    outlook.state.health,
    () => gate.state,
    outlook.limits.perGroup.isolated ?? false,
  );
  const stop = scopes
    .covering(subject)
    .map((found) => {
      const candidate = candidateFor(scopes, found, subject, { isRetry: span.source.retry, rank: span.rank });
      const reason = explainHealth(found.health, candidate, nameOf(provider, found.scope), now);
      return reason && { ...reason, stopId: stopId(provider, found.scope) };
    })
    .findLast(Boolean);
  const why =
    (await explainNotification(tx, span, id, description?.categories ?? {}, now)) ??
    explainSleep(span, now, stop !== undefined && stop.reason !== 'throttled') ??
    outlook.missingWorker(lane) ??
    stop ??
    outlook.obstacle(lane, span) ??
    outlook.missingRender(span.source.render) ??
    (await explainCostlier(tx, outlook, span, ahead > 0)) ??
    explainGroup(span, gate, ahead, outlook) ??
    outlook.line(lane, ahead + inHigherLanes, span);
  if (why.reason !== 'hold') return why;
  const misconfigured = await db.one<HoldRow>(sql`
    SELECT id FROM gatun.holds
    WHERE released_at IS NULL AND grp IN ('', ${grp}) AND provider = ${provider} AND kind = 'misconfigured'
    ORDER BY grp DESC LIMIT 1`);
  return misconfigured ? { ...why, holdId: String(misconfigured.id) } : why;
}

export function chargeOf({ cost = 1, units }: { cost?: number; units?: string | null }): Charge {
  return { cost, units: units ? JSON.parse(units) : undefined };
}

export function explainHold({ id, kind, author, reason }: HoldRow): WaitingFor {
  if (kind === 'sampling')
    return { reason: 'turn', detail: `Waiting while a sample of its backlog is tried. ${reason}` };
  return { reason: 'hold', detail: `Held by ${author}: ${reason}`, holdId: String(id) };
}

export function nameOf(provider: string, scope: Scope): string {
  return (scope.grp ? `group ${scope.grp}` : provider) + describeScope(scope);
}

function explainSleep(span: Span, now: number, inOutage: boolean): WaitingFor | undefined {
  const wakeAt = span.wakeAt ?? (span.stage === 'ready' ? now : span.rank);
  const { failures, refusals, rests, crashes } = span.attempts ?? {};
  // The end of its backoff would not let it go.
  if (wakeAt <= now || (inOutage && (failures || refusals))) return undefined;
  const until = isoTime(wakeAt);
  if (failures || refusals)
    return { reason: 'backoff', detail: `Backing off after attempt ${failures ?? refusals}.`, until };
  if (rests)
    return { reason: 'throttled', detail: 'The provider asked for this message again later.', until };
  if (crashes)
    return {
      reason: 'backoff',
      detail: `Backing off after ${crashes} workers died or froze with it.`,
      until,
    };
  return { reason: 'sendAt', detail: 'It is not due yet.', until };
}

/** A message that waits for room in a quota keeps its slot, so those that would delay it wait with it. */
async function explainCostlier(
  { db }: Tx,
  outlook: Outlook,
  span: Span,
  isBehind: boolean,
): Promise<WaitingFor | undefined> {
  const { lane } = span;
  const { name, now, meter, reserve, limits } = outlook;
  if (quotas(limits.windows).length === 0) return undefined;
  const lanes = LANE_INDEXES.slice(0, lane + 1).map((each) => ({ provider: name, lane: each }));
  const fronts = (await readFronts(db, lanes)).filter(({ inLine }) => inLine);
  for (const front of fronts) {
    const charge = chargeOf(front);
    // A higher lane that only its reserve stops does not stop this one.
    const { at, window } = meter.earliest(charge, front.lane === lane ? reserve[lane] : 0);
    if (!window || at <= now || window === pacedWindow(limits.windows)) continue;
    if (!meter.wouldDelay(span, meter.reserve(charge, reserve[front.lane])) && !isBehind) continue;
    const detail = `The limit ${window.text} has no room for a message ahead, which costs ${describeAmount(charge, window.unit)}.`;
    return { reason: 'limit', detail, until: isoTime(at), quota: window.text };
  }
  return undefined;
}

function explainGroup(
  span: Span,
  gate: GroupGate,
  ahead: number,
  { now, reserve }: Outlook,
): WaitingFor | undefined {
  const subject = span.grp ? `group ${span.grp}` : 'the unnamed group';
  if (gate.rules.ordered && (ahead > 0 || gate.isFull)) {
    return {
      reason: 'order',
      detail: `Messages in ${subject} go one at a time, and ${Math.max(1, ahead)} came first.`,
    };
  }
  if (gate.isFull)
    return { reason: 'concurrency', detail: `All ${gate.concurrency} calls of ${subject} are under way.` };
  const { at = 0, window = gate.rules.windows[0] } = gate.meter?.earliest(span, reserve[span.lane]) ?? {};
  if (!window || (at <= now && ahead === 0)) return undefined;
  const until = isoTime(Math.max(at, now) + ahead * (gate.meter?.interval ?? 0));
  return {
    reason: 'limit',
    detail: `Waiting for a slot under the limit ${window.text} of ${subject}.`,
    until,
  };
}
