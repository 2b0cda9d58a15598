import { describe, expect, test } from 'vitest';
import { CHECKS, judge } from '../../simulation/judge/index.js';
import { countsOf, logOf } from './logs.js';

const HOUR = 3_600_000;
const TEN_A_SECOND = { limit: [{ max: 10, length: 1000 }] };
const retried = (at) => ({ at, verdict: 'retry' });
const slow = (at) => ({ at, takes: 100 });

/** One message for each letter, started in that order and 100 ms apart. */
const paced = (letters, fieldsOf) =>
  [...letters].map((letter, n) => ({ ...fieldsOf(letter), calls: [100 * n] }));
const inLanes = (letters, settings) =>
  logOf(
    { ...TEN_A_SECOND, ...settings },
    paced(letters, (letter) => ({ lane: { u: 'urgent', n: 'normal', b: 'bulk' }[letter] })),
  );
const inGroups = (letters) =>
  logOf(
    TEN_A_SECOND,
    paced(letters, (group) => ({ group })),
  );
const startingAt = (times, settings, fields, more) =>
  logOf(
    settings,
    times.map((at) => ({ ...fields, calls: [at] })),
    more,
  );

/** The log of one message that was sent, after `change` has had its way with it. */
function changed(change, fields) {
  const log = logOf({}, [{ calls: [0], ...fields }]);
  change?.(log);
  return log;
}

const look = (counts, views = []) => ({ at: 400, accepted: 1, counts: { api: countsOf(counts) }, views });
const pacedWith = (seen) =>
  startingAt(
    [0, 1000],
    { limit: [{ max: 1, length: 1000 }] },
    {},
    { looks: [{ ...look({ sent: 1, waiting: 1 }), accepted: 2, ...seen }] },
  );
const heldWith = (reason) =>
  logOf({}, [{ calls: [500] }], {
    holds: [{ scope: {}, from: 0, until: 500 }],
    looks: [look({ waiting: 1 }, [{ name: 'm0', state: 'waiting', reason }])],
  });
const published = (state, counts) =>
  changed((log) => log.end.publications.push({ name: 'p', state, counts: countsOf(counts) }), {
    publication: 'p',
    topic: 'news',
  });
const ran = (state, output) => changed((log) => log.runs.push({ name: 'r', state, output }), { run: 'r' });
const twoASecond = { limit: [{ max: 2, length: 1000 }] };

/** For each check and fault: how to make a log, from what makes a sound one, and from what makes a faulty one. */
const CASES = {
  identity: {
    'a call with another id': [changed, undefined, (log) => Object.assign(log.calls[0], { id: 'other' })],
    'a call in another group': [changed, undefined, (log) => Object.assign(log.calls[0], { group: 'x' })],
    'a call that nobody sent': [changed, undefined, (log) => log.calls.push({ ...log.calls[0], name: 'x' })],
    'a key that gives a new id': [
      (id) => changed((log) => log.repeats.push({ name: 'm0', id })),
      'id0',
      'id1',
    ],
  },
  endStates: {
    'a lost message': [changed, undefined, (log) => log.end.views.pop()],
    'a message stored twice': [changed, undefined, (log) => log.end.views.push(log.end.views[0])],
    'a forgotten attempt': [changed, undefined, (log) => log.end.views[0].verdicts.pop()],
    'sent with no call': [(calls) => logOf({}, [{ calls, state: 'sent' }]), [0], []],
    'a message that never ends': [(state) => logOf({}, [{ expiresAt: 1, state }]), 'expired', 'waiting'],
    'a dropped retry': [
      (attempts) => logOf({ retry: { attempts, maxDelay: 100 } }, [{ calls: [retried(0)], state: 'failed' }]),
      1,
      2,
    ],
  },
  endCounts: {
    'a message counted twice': [changed, undefined, (log) => log.end.counts.api.expired++],
    'a list that get() contradicts': [
      changed,
      undefined,
      (log) => Object.assign(log.end.views[0], { state: 'failed' }),
    ],
  },
  countsOnTheWay: {
    'a message counted nowhere': [
      (counts) => changed((log) => log.looks.push(look(counts))),
      { sent: 1 },
      {},
    ],
    'an outcome never recorded': [
      (counts) => changed((log) => log.looks.push(look(counts))),
      { sent: 1 },
      { sending: 1 },
    ],
  },
  reasons: {
    'no reason': [heldWith, 'hold', undefined],
    'a false reason': [heldWith, 'hold', 'backoff'],
    'a hold left unsaid': [heldWith, 'hold', 'turn'],
    'a bound that is not the one in use': [
      (reason) => pacedWith({ views: [{ name: 'm1', state: 'waiting', reason }] }),
      'limit',
      'concurrency',
    ],
    "a lane's false reason": [
      (reason) => pacedWith({ lanes: { api: { normal: reason } } }),
      'limit',
      'sendAt',
    ],
  },
  repeats: {
    'a repeat after success': [
      (verdict) => logOf({}, [{ calls: [{ at: 0, verdict }, 10] }]),
      'interrupted',
      'sent',
    ],
    'a repeat after rejection': [
      (verdict) => logOf({}, [{ calls: [{ at: 0, verdict }, 100] }]),
      'retry',
      'rejected',
    ],
    'a retry with no backoff': [(at) => logOf({}, [{ calls: [retried(0), at] }]), 80, 70],
  },
  dueTimes: {
    'a call before sendAt': [(at) => startingAt([at], {}, { dueAt: 500 }), 500, 499],
    'a call after the ttl': [(at) => startingAt([at], {}, { expiresAt: 10 }), 10, 11],
  },
  holds: {
    'a call under a hold': [
      (at) =>
        startingAt([at], {}, { group: 'a' }, { holds: [{ scope: { group: 'a' }, from: 0, until: 900 }] }),
      250,
      251,
    ],
  },
  cancels: {
    'a call after a cancel': [
      (at) => startingAt([at], {}, {}, { cancels: [{ at: 10, names: ['m0'] }] }),
      9,
      11,
    ],
  },
  windows: {
    "the provider's limit": [(at) => startingAt([0, 500, at], twoASecond), 1000, 999],
    "a group's limit": [(at) => startingAt([0, 500, at], { perGroup: twoASecond }), 1000, 999],
    'a limit from setGroup': [
      (at) =>
        startingAt(
          [300, 800, at],
          {},
          { group: 'a', dueAt: 300 },
          { overrides: [{ at: 0, provider: 'api', group: 'a', rules: twoASecond }] },
        ),
      1300,
      1299,
    ],
    'cost left uncounted': [(at) => startingAt([0, at], twoASecond, { cost: 2 }), 1000, 999],
    "a quota's reserve": [
      (lane) => startingAt(Array(10).fill(0), { limit: [{ max: 10, length: HOUR }] }, { lane }),
      'urgent',
      'bulk',
    ],
  },
  concurrency: {
    "the provider's": [(at) => startingAt([slow(0), slow(at)], { concurrency: 1 }), 100, 99],
    "a group's": [
      (at) => startingAt([slow(0), slow(0), slow(at)], { perGroup: { concurrency: 2 } }),
      100,
      99,
    ],
    "an ordered group's": [(at) => startingAt([slow(0), slow(at)], { perGroup: { ordered: true } }), 100, 99],
  },
  reservedConcurrency: {
    'bulk in the last slot': [
      (lane) => startingAt(Array(10).fill(slow(0)), { concurrency: 10 }, { lane }),
      'urgent',
      'bulk',
    ],
  },
  order: {
    'a later send first': [(times) => startingAt(times, TEN_A_SECOND), [0, 100], [100, 0]],
    'a later due time first': [
      (dueAt) => logOf(TEN_A_SECOND, [{ calls: [0] }, { dueAt, calls: [100] }, { dueAt: 50, calls: [200] }]),
      40,
      60,
    ],
    'a later publication first': [
      (times) => startingAt(times, TEN_A_SECOND, { topic: 'news', to: 'ada' }),
      [0, 100],
      [100, 0],
    ],
  },
  orderedGroups: {
    'a retry overtaken': [
      (at) => logOf({ perGroup: { ordered: true } }, [{ calls: [retried(0), 100] }, { calls: [at] }]),
      101,
      99,
    ],
  },
  urgentFirst: {
    'bulk above its share': [inLanes, 'uubuuuuuuuuub', 'uubuubuu'],
    'bulk ahead of normal': [inLanes, 'nnnbbb', 'nbbbnn'],
    'a lane with no share': [(letters) => inLanes(letters, { shares: { bulk: 0 } }), 'uub', 'ubu'],
  },
  shares: {
    'a starved lane': [inLanes, `${'u'.repeat(10)}b${'u'.repeat(10)}`, `${'u'.repeat(20)}b`],
  },
  turns: {
    'a group behind a backlog': [inGroups, 'abcabca', 'aaabcbc'],
    'a topic behind direct sends': [
      (letters) =>
        logOf(
          TEN_A_SECOND,
          paced(letters, (letter) => ({ topic: letter === 't' ? 'news' : undefined })),
        ),
      'dtdd',
      'dddt',
    ],
  },
  noIdleSlot: {
    'a lost wake-up': [(at) => startingAt([at], {}), 20, 100],
    'a slow pace': [(at) => startingAt([0, at], TEN_A_SECOND), 105, 200],
    'a slot that is not freed': [(at) => startingAt([slow(0), at], { concurrency: 1 }), 110, 200],
    'a late retry': [(at) => logOf({}, [{ calls: [retried(0), at] }]), 120, 300],
    'a late resume': [
      (at) => startingAt([at], {}, {}, { holds: [{ scope: {}, from: 0, until: 900 }] }),
      900,
      1000,
    ],
    "a wait behind another group's limit": [
      (at) =>
        logOf({ perGroup: twoASecond }, [
          { group: 'a', calls: [0] },
          { group: 'a', calls: [511] },
          { group: 'b', calls: [at] },
        ]),
      0,
      511,
    ],
  },
  publications: {
    'a miscount': [(counts) => published('finished', counts), { sent: 1 }, { expired: 1 }],
    'one that never ends': [(state) => published(state, { sent: 1 }), 'finished', 'sending'],
  },
  estimates: {
    'an early finish': [
      (api) => pacedWith({ isSteady: true, finishes: { api }, publications: [] }),
      1100,
      450,
    ],
  },
  runs: {
    'one that never ends': [(state) => ran(state, ['m0']), 'completed', 'running'],
    'a lost result': [(output) => ran('completed', output), ['m0'], []],
  },
  warnings: {
    'a logged error': [changed, undefined, (log) => log.warnings.push('A turn failed.')],
  },
};

test('every check has a case', () => {
  expect(Object.keys(CASES)).toEqual(CHECKS);
});

describe.for(Object.keys(CASES))('%s', (check) => {
  test.for(Object.keys(CASES[check]))('finds %s', (fault) => {
    const [make, sound, faulty] = CASES[check][fault];
    expect(judge(make(sound))).toEqual([]);
    expect(judge(make(faulty)).map((violation) => violation.check)).toContain(check);
  });
});
