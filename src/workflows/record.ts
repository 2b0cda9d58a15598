import { must } from '../basics/errors.js';
import { MINUTE } from '../basics/time.js';
import { operation, readTime, type Tx } from '../dispatch/operation.js';
import { among, FOR_UPDATE, insert, sql, update } from '../store/sql.js';
import { type Begun, type Effect, storeEffects } from './effects.js';
import { concludeRuns, dropWaits } from './ending.js';
import { addResults, takeResults } from './results.js';
import { hasAlarm, IS_RUN_HELD, lockRuns, type RunRow, type StepRow, saveRuns } from './rows.js';
import { setAlarms, wakeRuns } from './wake.js';

/** How a worker lets go of a run. One that rests waits for a result, and one that yields is woken at once. */
export type Parting =
  | { state: 'resting' | 'yielding' }
  | { state: 'completed' | 'failed' | 'parked'; outcome: string; blame?: Blame };

/** The failure of a step that ended its run. */
export interface Blame {
  seen: number;
  /** The keys of the steps that a retry must make again, because they dealt with this failure. */
  aftermath: string[];
}

/** What a run has done since it was last recorded. */
export interface Progress {
  runId: number;
  version: number;
  steps: (StepRow & { effect?: Effect })[];
  /** Stored steps whose results the code has now been given. */
  seen: { position: number; seen: number }[];
  /** Some step has no result yet. */
  waits: boolean;
  parting: Parting | undefined;
}

export interface Recorded {
  /** Steps that have a result now. A run with any does not rest. */
  settled: readonly StepRow[];
  parted: boolean;
  held: boolean;
}

/** Whether the run's version has gone up by one. */
export function hasAdvanced({ parted, settled }: Recorded): boolean {
  return parted || settled.length > 0;
}

/** The usual answers. An object crosses threads once, however many runs get it. */
const GO_ON: Recorded = { settled: [], parted: false, held: false };
const PARTED: Recorded = { ...GO_ON, parted: true };

/** A rollback that left some of the newer workers running is noticed within this time. */
const PARKED_RECHECK = 10 * MINUTE;

const STEP_TYPES = {
  runId: 'int',
  position: 'int',
  version: 'int',
  key: 'text',
  kind: 'text',
  name: 'text',
  target: 'text',
  messageId: 'int',
  state: 'text',
  seen: 'int',
  startedAt: 'real',
  finishedAt: 'real',
  value: 'text',
} as const;

/** Stores progress. It returns nothing for a run that has been cancelled, or taken by another worker. */
export const recordProgress = operation(
  'workflows.record',
  'write',
  async (tx, all: Progress[]): Promise<(Recorded | undefined)[]> => {
    const { db } = tx;
    const [{ versions, heldRuns }, now] = await Promise.all([lockVersions(tx, all), readTime(tx)]);
    const isCurrent = ({ runId, version }: Progress) => versions.get(runId) === version;
    const valid = all.filter(isCurrent);
    // Most records only add a step, and need nothing else of their run.
    const eventful = valid.filter(({ parting, steps }) => parting || steps.some(({ effect }) => effect));
    const ids = eventful.map(({ runId }) => runId);
    const runs = new Map((ids.length > 0 ? await lockRuns(db, ids) : []).map((run) => [run.id, run]));
    await storeSteps(tx, valid, runs, now);

    const listening = valid.filter(
      ({ waits, parting }) => waits && (!parting || parting.state === 'resting'),
    );
    const results = await takeResults(
      db,
      listening.map(({ runId, version }) => ({ id: runId, version })),
      now,
    );
    const parted: Parted[] = [];
    const recorded = all.map((progress): Recorded | undefined => {
      if (!isCurrent(progress)) return undefined;
      const { runId, waits, parting } = progress;
      const settled = results.get(runId);
      const held = heldRuns.has(runId);
      // A record whose reply was lost comes again, and must not pass for one that found no results.
      // New steps need no new version for that, since the table refuses them a second time.
      if (settled) return { settled, parted: false, held };
      if (!parting) return held ? { ...GO_ON, held } : GO_ON;
      parted.push({ run: must(runs.get(runId)), parting, waits });
      return PARTED;
    });
    const advanced = [...results.keys()];
    if (advanced.length > 0)
      db.write(sql`UPDATE gatun.runs SET version = version + 1 WHERE id ${among(advanced)}`);
    await letGo(tx, parted, now);
    return recorded;
  },
);

async function lockVersions({ db }: Tx, all: readonly Progress[]) {
  const found = await db.tuples<[id: number, version: number, held: number]>(sql`
    SELECT id, version, ${IS_RUN_HELD}
    FROM gatun.runs r WHERE id ${among(all.map(({ runId }) => runId))} ORDER BY id ${FOR_UPDATE}`);
  const versions = new Map<number, number>();
  const heldRuns = new Set<number>();
  for (const [id, version, held] of found) {
    versions.set(id, version);
    if (held) heldRuns.add(id);
  }
  return { versions, heldRuns };
}

async function storeSteps(tx: Tx, all: readonly Progress[], runs: Map<number, RunRow>, now: number) {
  const rows = all.flatMap(({ runId, version, steps }) =>
    steps.map((step) => Object.assign({ runId, version: version + 1, messageId: null }, step)),
  );
  const begun = rows.flatMap((step): Begun | [] =>
    step.effect ? { run: must(runs.get(step.runId)), step, effect: step.effect } : [],
  );
  const sightings = all.flatMap(({ runId, version, seen }) =>
    seen.map((each) => ({ ...each, runId, version: version + 1, spare: 0 })),
  );
  const { db } = tx;
  addResults(db, await storeEffects(tx, begun, now));
  if (rows.length > 0) db.write(insert('run_steps', rows, STEP_TYPES));
  if (sightings.length === 0) return;
  const changes = { seen: 'int', version: 'int', spare: 'int' } as const;
  db.write(update('run_steps', sightings, { runId: 'int', position: 'int' }, changes));
}

interface Parted {
  run: RunRow;
  parting: Parting;
  waits: boolean;
}

async function letGo(tx: Tx, parted: readonly Parted[], now: number): Promise<void> {
  const { db } = tx;
  for (const { run, parting } of parted) {
    run.version++;
    run.awake = 0;
    if (!('outcome' in parting)) continue;
    const { state, outcome, blame } = parting;
    Object.assign(run, {
      state,
      outcome,
      failedOn: blame?.seen ?? null,
      finishedAt: state === 'parked' ? null : now,
    });
    if (blame?.aftermath.length) {
      db.write(sql`
        UPDATE gatun.run_steps SET key = NULL WHERE run_id = ${run.id} AND key ${among(blame.aftermath, 'text')}`);
    }
  }
  const runsThat = (test: (each: Parted) => boolean) => parted.filter(test).map(({ run }) => run);
  const all = parted.map(({ run }) => run);
  const parked = all.filter((run) => run.state === 'parked' && !hasAlarm(run, now));
  const yielding = runsThat(({ parting }) => parting.state === 'yielding');
  const finished = all.filter(({ finishedAt }) => finishedAt !== null);
  // Calls that nobody awaited go on, as promises would. A failed run keeps its alarms too, for a retry.
  const untidy = runsThat(({ run, waits }) => run.state === 'completed' && (waits || hasAlarm(run, now)));
  saveRuns(db, all);
  await setAlarms(db, parked, () => now + PARKED_RECHECK);
  await wakeRuns(db, yielding, now);
  await concludeRuns(tx, finished, now);
  await dropWaits(tx, untidy, ['sleep', 'callback'], now);
}
