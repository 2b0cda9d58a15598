// Draws a world in which all is sent at the start and nothing goes wrong, so that every estimate can come true.
import { randomSource } from './random.js';
import { LANES } from './world.js';

const HOUR = 3_600_000;
const LOOKS_AT = [0, 300, 1500, 4000, 9000, 17_000, 30_000, 55_000, 100_000];

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export function drawSteadyWorld(seed) {
  const { between, chance, pick, skewed } = randomSource('steady', seed);
  // Status reads only a sample of the largest.
  const size = chance(0.04) ? 1500 : between(40, 250);
  const tenants = pick([0, 1, 3, 20, 200]);
  const lanes = pick([['normal'], ['bulk'], ['normal', 'bulk'], LANES]);
  const costs = pick([[1], [1], [3], [1, 2, 3]]);
  const ttls = pick([[undefined], [undefined], [48 * HOUR], [48 * HOUR, 8000]]);
  const drawTenant = () => (tenants > 0 ? `tenant${skewed(tenants)}` : undefined);
  const drawRules = () =>
    pick([
      { limit: [{ max: pick([3, 5, 20]), length: 1000 }] },
      { concurrency: between(1, 3) },
      { ordered: true },
    ]);
  const api = {
    limit: [
      ...(chance(0.7) ? [{ max: pick([3, 10, 10, 40]), length: 1000 }] : []),
      ...(chance(0.2) ? [{ max: between(size >> 2, 2 * size), length: pick([90_000, HOUR]) }] : []),
    ],
    concurrency: pick([undefined, undefined, 2, 5, 20]),
    perGroup: chance(0.35) ? drawRules() : {},
    retry: { minDelay: 100, maxDelay: 100 },
  };

  const send = (name, count, sendAt) => {
    const lane = pick(lanes);
    const messages = times(count, (index) => ({
      name: `${name}.${index}`,
      lane,
      group: drawTenant(),
      cost: pick(costs),
      ttl: pick(ttls),
      sendAt,
    }));
    return { do: 'send', at: 0, name, provider: 'api', messages };
  };
  const topic = chance(0.4) && {
    name: 'news',
    group: drawTenant(),
    cohorts: chance(0.7) ? [{ provider: 'api', size: between(50, 400) }] : [],
    subscribers: times(pick([1, 30]), () => ({ provider: 'api', group: drawTenant() })),
  };
  const batches = topic ? between(0, 1) : between(1, 3);
  const steps = [
    ...(chance(0.2)
      ? [{ do: 'setGroup', at: 0, provider: 'api', group: 'tenant0', rules: drawRules() }]
      : []),
    ...times(batches, (index) => send(`s${index}`, Math.ceil(size / batches))),
    ...(chance(0.2) ? [send('later', between(5, 60), pick([6000, 40_000, 24 * HOUR]))] : []),
    ...times(topic ? pick([1, 1, 2]) : 0, (index) => ({
      do: 'publish',
      at: 0,
      name: `p${index}`,
      topic: 'news',
      lane: pick(lanes),
      group: topic.group,
    })),
    { do: 'work', at: 0, process: 0 },
    ...LOOKS_AT.map((at) => ({ do: 'look', at, isSteady: true })),
  ];
  return {
    seed,
    providers: { api },
    processes: [pick([[LANES], [LANES], [LANES, LANES]])],
    stride: 24 * HOUR,
    replies: {
      durations: pick([[0], [20, 30], [150], [1000], [600, 900, 1200], [10, 40, 400]]),
      retry: 0,
      rejected: 0,
    },
    topics: topic ? [topic] : [],
    steps,
  };
}
