import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { query, startPostgres } from '../test/support/postgres.js';
import { serverFolder } from '../test/support/programs.js';
import { judgeFaults } from './faults/judge.js';
import { runFaultWorld } from './faults/run.js';
import { drawFaultWorld } from './faults/world.js';
import { judge } from './judge/index.js';
import { judgeLimits } from './limits/judge.js';
import { runLimitWorld } from './limits/run.js';
import { drawLimitWorld } from './limits/world.js';
import { judgeNotifications } from './notifications/judge.js';
import { runNotificationWorld } from './notifications/run.js';
import { drawNotificationWorld } from './notifications/world.js';
import { describeFailure } from './report.js';
import { runWorld } from './run.js';
import { drawSteadyWorld } from './steady-world.js';
import { judgeSubscriptions } from './subscriptions/judge.js';
import { runSubscriptionWorld } from './subscriptions/run.js';
import { drawSubscriptionWorld } from './subscriptions/world.js';
import { drawWorld } from './world.js';

/** In real time. The virtual clock cannot end a core that spins or waits for ever at one instant. */
const SEED_TIMEOUT = 120_000;

const STORES = {
  sqlite() {
    const folder = serverFolder('simulation');
    return {
      async withPlace(work) {
        const path = mkdtempSync(join(folder.path, 'seed-'));
        return work({ database: join(path, 'gatun.db') }).finally(() => rmSync(path, { recursive: true }));
      },
      stop: folder.remove,
    };
  },
  async postgres() {
    const { url, stop } = await startPostgres({ fsync: 'off' });
    const drop = () => query(url, 'DROP SCHEMA IF EXISTS simulation CASCADE');
    return { withPlace: (work) => work({ database: url, schema: 'simulation' }).finally(drop), stop };
  },
};

function positiveInteger(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 up.');
  return Number(text);
}

const { seeds, from, store, ...flags } = new Command('npm run simulate --')
  .option('--seeds <count>', 'how many to run', positiveInteger, 2000)
  .option('--from <seed>', 'the first one', positiveInteger, 1)
  .option('--faults', 'worlds with a fault, each beside its healthy twin')
  .addOption(new Option('--subscriptions', 'worlds whose subscriptions keep changing').conflicts('faults'))
  .addOption(
    new Option('--limits', 'worlds with units, batch calls and failover').conflicts([
      'faults',
      'subscriptions',
    ]),
  )
  .addOption(
    new Option('--notifications', 'worlds with digests, hours and caps').conflicts([
      'faults',
      'subscriptions',
      'limits',
    ]),
  )
  .addOption(
    new Option('--steady', 'worlds with no fault, whose estimates are checked').conflicts([
      'faults',
      'subscriptions',
      'limits',
      'notifications',
    ]),
  )
  .addOption(new Option('--store <name>', 'only this one').choices(Object.keys(STORES)))
  .parse()
  .opts();

const WORLDS = {
  steady: [drawSteadyWorld, runWorld, judge],
  faults: [drawFaultWorld, runFaultWorld, judgeFaults],
  subscriptions: [drawSubscriptionWorld, runSubscriptionWorld, judgeSubscriptions],
  limits: [drawLimitWorld, runLimitWorld, judgeLimits],
  notifications: [drawNotificationWorld, runNotificationWorld, judgeNotifications],
};
const [flag] = Object.keys(flags);
const [draw, run, check] = WORLDS[flag] ?? [drawWorld, runWorld, judge];

async function passes(name, seed, place) {
  const fail = (violations) => console.log(describeFailure(name, seed, violations, flag));
  const watchdog = setTimeout(() => {
    fail([{ check: 'run', detail: `It did not end in ${SEED_TIMEOUT / 1000} s.` }]);
    process.exit(1);
  }, SEED_TIMEOUT);
  const world = draw(seed);
  let log;
  let violations;
  try {
    log = await run(world, place);
    violations = check(log);
  } catch (error) {
    violations = [{ check: 'run', detail: error.stack }];
  }
  clearTimeout(watchdog);
  if (violations.length > 0) fail(violations);
  if (seeds === 1) {
    const file = join(tmpdir(), `gatun-simulation-${name}-${seed}.json`);
    writeFileSync(file, JSON.stringify({ violations, world, log }, undefined, 1));
    console.log(`The world and its log are in ${file}`);
  }
  return violations.length === 0;
}

// Exiting runs the handlers that stop the database.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

for (const name of store ? [store] : Object.keys(STORES)) {
  const { withPlace, stop } = await STORES[name]();
  const failed = [];
  for (let done = 1; done <= seeds; done++) {
    const seed = from + done - 1;
    if (!(await withPlace((place) => passes(name, seed, place)))) failed.push(seed);
    if (done % 100 === 0 || done === seeds) console.log(`${name}: ${done - failed.length} of ${done} passed`);
  }
  await stop();
  if (failed.length > 0) {
    console.log(`Failed on ${name}: ${failed.join(' ')}`);
    process.exitCode = 1;
  }
}
