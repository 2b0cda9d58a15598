// Works out when a message could certainly have gone. Wherever the docs leave room, it counts as blocked.
import { leavesWaiting } from './history.js';
import { clip, FOREVER, overlapOf, union, without } from './periods.js';
import {
  costOf,
  groupBy,
  HOLD_DELAY,
  JITTER,
  LANES,
  LOOKAHEAD,
  lessReserve,
  PACED_UP_TO,
  RECORDING,
  RESERVED_FROM,
  ROUNDING,
  WITNESSES,
  WORKER_BOUND,
} from './terms.js';

/** A window as Gatun keeps it: longer by the default margin and the allowance for timers. */
const kept = (length) => length + Math.max(3, Math.min(0.018 * length, 1000) + Math.min(0.004 * length, 200));
/** The part of a window by which a compact record of its use may be late. */
const COARSENESS = 0.01;

const longestOf = (windows) => Math.max(0, ...windows.map(({ length }) => length));
export const highestCost = (messages) => Math.max(1, ...messages.map(({ cost }) => cost));

function pacePeriods(calls, [shortest]) {
  if (!shortest || shortest.length > PACED_UP_TO) return [];
  return calls.map(({ at, message }) => [at, at + (message.cost * kept(shortest.length)) / shortest.max]);
}

/** When a window has no room for a call of this cost. */
function fullPeriods(calls, { max, length }, cost, longest = length) {
  return calls.flatMap(({ at }, last) => {
    let room = Math.max(0, max - cost);
    for (let index = last; index >= 0; index--) {
      room -= calls[index].message.cost;
      if (room < 0) return [[at, calls[index].at + kept(length) + COARSENESS * longest]];
    }
    return [];
  });
}

/** A group that uses little of its limit may start a call late, so its slot one window later is held back in advance. */
function heldBackPeriods(settings, calls, [shortest], cost) {
  if (settings.limit.length > 0 || !shortest || shortest.length > PACED_UP_TO) return [];
  const { max, length } = shortest;
  return calls.flatMap(({ at }, first) => {
    if (costOf(calls.slice(0, first + 1).filter((call) => call.at > at - length)) > max / 4) return [];
    const last = calls.find((_, index) => costOf(calls.slice(first, index + 1)) + cost > max);
    return last ? [[last.at, at + kept(length) + HOLD_DELAY]] : [];
  });
}

function busyPeriods(calls, concurrency = FOREVER) {
  return overlapOf(
    calls.map(({ at, endedAt }) => [at, endedAt + RECORDING]),
    concurrency,
  );
}

function windowFor(window, settings, lane) {
  return window.length < RESERVED_FROM ? window : { ...window, max: lessReserve(window.max, settings, lane) };
}

/** When the provider has no slot for a lane. A costly message may keep cheaper ones waiting. */
export function providerBlocks({ settings, calls, messages }, lane) {
  const { limit, concurrency = WORKER_BOUND } = settings;
  const cost = highestCost(messages);
  return [
    ...pacePeriods(calls, limit),
    ...limit.flatMap((window) => fullPeriods(calls, windowFor(window, settings, lane), cost)),
    ...busyPeriods(calls, lessReserve(concurrency, settings, lane)),
  ];
}

/** When a window, or a concurrency, of a message's provider or group may be what has no room for it. */
export function boundPeriods({ settings, calls, messages, groups }, { lane, group: name }) {
  const group = groups.find((each) => each.name === name);
  const cost = highestCost(messages);
  const limited = (some, windows) => [
    ...pacePeriods(some, windows),
    ...windows.flatMap((window) =>
      fullPeriods(some, windowFor(window, settings, lane), cost, longestOf(windows)),
    ),
  ];
  // The messages ahead of it may be about to use up a quota of its group.
  const mayRunOut = (window, index) =>
    (index > 0 || window.length > PACED_UP_TO) &&
    group.messages.length * cost > windowFor(window, settings, lane).max;
  // A call takes its place when its slot is given out.
  const leased = (some) => some.map((call) => ({ ...call, at: call.at - LOOKAHEAD }));
  const ofGroup = (find) =>
    group.rules.flatMap((rules) => clip(find(rules), rules.from - LOOKAHEAD, rules.until));
  return {
    limit: [
      ...limited(calls, settings.limit),
      ...ofGroup(({ limit }) =>
        limit.some(mayRunOut)
          ? [[-FOREVER, FOREVER]]
          : [...limited(group.calls, limit), ...heldBackPeriods(settings, group.calls, limit, cost)],
      ),
    ],
    concurrency: [
      ...(settings.concurrency
        ? busyPeriods(leased(calls), lessReserve(settings.concurrency, settings, lane))
        : []),
      ...ofGroup(({ concurrency }) => busyPeriods(leased(group.calls), concurrency)),
    ],
    order: ofGroup(({ ordered }) => (ordered ? [[-FOREVER, FOREVER]] : [])),
  };
}

/** When a lane may be unable to take a slot that another can: for its reserve, or its worker's own bound. */
export function laneBlocks({ settings, calls, messages }, lane) {
  const { limit, concurrency } = settings;
  const bound = lessReserve(concurrency ?? WORKER_BOUND, settings, lane);
  return [
    ...limit.flatMap((window) => {
      const own = windowFor(window, settings, lane);
      return own.max < window.max ? fullPeriods(calls, own, highestCost(messages)) : [];
    }),
    ...(bound === concurrency ? [] : busyPeriods(calls, bound)),
  ];
}

/** From each failure worth a retry until the next attempt, or the end of the message. */
function retryPeriods(settings, { calls, expiresAt, cancelledAt }) {
  return calls.flatMap((call, index) =>
    leavesWaiting(settings, call)
      ? [[call.at, calls[index + 1]?.at ?? Math.min(expiresAt, cancelledAt) + RECORDING]]
      : [],
  );
}

function groupBlocks(settings, { calls, messages, rules: history }, lane) {
  const cost = highestCost(messages);
  const longest = longestOf(history.flatMap(({ limit }) => limit));
  return history.flatMap(({ from, until, limit, concurrency, ordered }) => {
    const before = calls.filter(({ at }) => at <= until + LOOKAHEAD);
    const inLane = ordered ? messages.filter((message) => message.lane === lane) : [];
    const blocks = [
      ...limit.flatMap((window) => fullPeriods(before, windowFor(window, settings, lane), cost, longest)),
      ...heldBackPeriods(settings, before, limit, cost),
      ...busyPeriods(before, concurrency),
    ];
    return [
      ...clip(blocks, from, until),
      // A slot that was paced, or a retry that has taken the front, outlasts the rule that caused it.
      ...clip(pacePeriods(before, limit), from, FOREVER),
      ...inLane
        .flatMap((message) => retryPeriods(settings, message))
        .filter(([start, end]) => start <= until && end > from),
    ];
  });
}

/** From its due time, or the latest end of each backoff, until its next call. */
function duePeriods(settings, { calls, acceptedAt, dueAt, expiresAt, cancelledAt }) {
  const periods = [[Math.max(acceptedAt, dueAt) + ROUNDING, calls[0]?.at ?? FOREVER]];
  for (const [index, call] of calls.entries()) {
    if (!leavesWaiting(settings, call)) continue;
    const backoff = Math.max(settings.retry.maxDelay * (1 + JITTER), call.retryAfter ?? 0);
    periods.push([call.endedAt + RECORDING + backoff, calls[index + 1]?.at ?? FOREVER]);
  }
  return clip(periods, 0, Math.min(expiresAt, cancelledAt));
}

/** When a scope that contains this line is under suspicion, and so may have only half of a concurrency. */
function suspicionBlocks({ calls }, line) {
  const scopes = [['group'], ['group', 'lane', 'source'], ['lane', 'source'], []];
  return scopes.flatMap((fields) => {
    const own = calls
      .filter(
        ({ message, verdict }) =>
          verdict !== 'interrupted' && fields.every((field) => message[field] === line[field]),
      )
      .sort((a, b) => a.endedAt - b.endedAt || a.order - b.order);
    const periods = [];
    let streak = [];
    for (const call of [...own, { endedAt: FOREVER }]) {
      if (call.verdict === 'retry') streak.push(call);
      else {
        if (streak.length >= WITNESSES)
          periods.push([streak[WITNESSES - 1].endedAt, call.endedAt + RECORDING]);
        streak = [];
      }
    }
    return periods;
  });
}

/** When a quota has no room for this line's costliest message, so that cheaper ones may pass it. */
function costBlocks({ settings, calls }, messages, lane) {
  const cost = highestCost(messages);
  return cost > 1
    ? settings.limit.flatMap((window) => fullPeriods(calls, windowFor(window, settings, lane), cost))
    : [];
}

/** By topic and lane: when a canary may be keeping back the rest of a cohort, and later publications with it. */
function canaryBlocks({ settings, messages }) {
  const { sample = 100, threshold = 0.9 } = settings.guard ?? {};
  const deliveries = messages.filter(({ publication, lane }) => publication && lane !== 'urgent');
  const cohorts = [...groupBy(deliveries, ({ publication, cohort }) => `${publication} ${cohort}`).values()];
  return cohorts
    .filter((members) => members.length > sample)
    .map((members) => {
      const { topic, lane, cohort, acceptedAt, expiresAt } = members[0];
      const successes = members
        .flatMap(({ calls }) => calls.filter(({ verdict }) => verdict === 'sent'))
        .sort((a, b) => a.endedAt - b.endedAt);
      const passedAt = successes[sample - Math.ceil(sample * threshold)]?.endedAt ?? FOREVER;
      const cancelledAt = Math.max(...members.map((member) => member.cancelledAt));
      // The sample itself is free to go, so the wait begins only once it has all started.
      const starts = members.flatMap(({ calls }) => calls[0]?.at ?? []).sort((a, b) => a - b);
      const from = Math.max(acceptedAt, starts[sample - 1] ?? FOREVER);
      return { topic, lane, cohort, period: [from, Math.min(passedAt, expiresAt, cancelledAt) + RECORDING] };
    });
}

/**
 * The messages of one lane, group and source form a line. Each line comes with the periods in which it was
 * `ready`: it lacked nothing but a slot of the provider.
 */
export function linesOf(history) {
  const { settings, groups, log } = history;
  const canaries = canaryBlocks(history);
  const readyPeriods = (message) =>
    without(duePeriods(settings, message), [
      ...message.holds,
      ...canaries
        .filter(
          ({ topic, lane, cohort }) =>
            topic === message.topic && lane === message.lane && cohort === message.cohort,
        )
        .map(({ period }) => period),
    ]);

  return LANES.flatMap((lane) => {
    const workers = log.workers.filter(({ lanes }) => lanes.includes(lane));
    const unserved = without(
      [[0, FOREVER]],
      workers.map(({ from, until = FOREVER }) => [from, until]),
    );
    return groups.flatMap((group) => {
      const inLane = group.messages.filter((message) => message.lane === lane);
      if (inLane.length === 0) return [];
      const blocks = union([...unserved, [log.end.at, FOREVER], ...groupBlocks(settings, group, lane)]);
      return [...groupBy(inLane, ({ source }) => source)].map(([source, messages]) => ({
        lane,
        group: group.name,
        source,
        ready: without(messages.flatMap(readyPeriods), [
          ...blocks,
          ...suspicionBlocks(history, { group: group.name, lane, source }),
          ...costBlocks(history, messages, lane),
        ]),
      }));
    });
  });
}
