import { must } from '../basics/errors.js';
import { type ParsedId, parseId } from '../basics/ids.js';
import { toPage } from '../basics/page.js';
import { isoTime } from '../basics/time.js';
import { operation, type Tx } from '../core/index.js';
import { LANES } from '../rules/lanes.js';
import { allOf, among, equals, forEach, sql } from '../store/sql.js';
import { TIMED_KINDS } from './ending.js';
import { explainWait } from './explain.js';
import { describeFailure } from './failures.js';
import { IS_RUN_HELD, publicId, type RunRow, type StepRow } from './rows.js';
import { itemKeys } from './scope-path.js';
import { RUN_STATES, type RunState, type RunSummary, type StepView } from './types.js';
import { isWait } from './waits.js';

function summarise(run: RunRow): RunSummary {
  const { workflow, state, lane, grp, createdAt, finishedAt, outcome, parentId } = run;
  return {
    id: publicId(run),
    workflow,
    state,
    lane: LANES[lane],
    ...(grp && { group: grp }),
    createdAt: isoTime(createdAt),
    ...(finishedAt !== null && { finishedAt: isoTime(finishedAt) }),
    ...(state !== 'completed' && outcome !== null && { error: describeFailure(outcome) }),
    ...(parentId !== null && { parentId }),
  };
}

/** By id: the errors of those of these runs that have failed or are parked. */
export async function readRunErrors({ db }: Tx, ids: readonly number[]): Promise<Map<number, string>> {
  if (ids.length === 0) return new Map();
  const runs = await db.all<RunRow>(
    sql`SELECT * FROM gatun.runs WHERE id ${among(ids)} AND state || '' IN ('failed', 'parked')`,
  );
  return new Map(runs.map((run) => [run.id, `Its run ${run.state}. ${summarise(run).error}`]));
}

type ShownStep = StepRow & { until: number | null };

function presentStep(step: ShownStep): StepView {
  const { position, scope, name, kind, state, aside, startedAt, finishedAt, until, value, target } = step;
  return {
    number: position,
    // A callback's id is a secret, also in the address of a call.
    name: name.replace(/cbk_[\w-]+/g, 'cbk_…'),
    kind,
    ...(scope && { item: itemKeys(scope) }),
    state,
    ...(aside && { replaced: true }),
    startedAt: isoTime(startedAt),
    // A signal may have come before its wait began.
    ...(finishedAt !== null && { finishedAt: isoTime(Math.max(startedAt, finishedAt)) }),
    ...(until !== null && { until: isoTime(until) }),
    ...(value !== null && { error: describeFailure(value) }),
    ...(target !== null && !isWait(step) && { targetId: target }),
  };
}

/** The input and output stay encoded, since not every value crosses threads unchanged. */
export const getRun = operation('workflows.get', 'read', async (tx, { id, salt }: ParsedId) => {
  const [run, rows] = await Promise.all([
    tx.db.one<RunRow & { input: string; held: number }>(sql`
      SELECT r.*, i.input, ${IS_RUN_HELD} AS held
      FROM gatun.runs r JOIN gatun.run_inputs i ON i.run_id = r.id WHERE r.id = ${id}`),
    tx.db.all<ShownStep>(sql`
      SELECT position, scope, name, kind, state, aside, started_at, finished_at, target,
        CASE WHEN state <> 'completed' THEN value END AS value,
        CASE WHEN state = 'waiting' AND kind ${among(TIMED_KINDS, 'text')} THEN
          (SELECT finished_at FROM gatun.run_results t WHERE t.run_id = s.run_id AND t.position = s.position) END AS until
      FROM gatun.run_steps s WHERE run_id = ${id} ORDER BY position`),
  ]);
  if (run?.salt !== salt) return undefined;
  const steps = rows.map(presentStep);
  const output = run.state === 'completed' ? run.outcome : null;
  const waitingFor = run.finishedAt === null ? await explainWait(tx, run, steps) : undefined;
  return { summary: summarise(run), waitingFor, steps, input: run.input, output };
});

/** All that a replay needs, of a run that is still failed. */
export const readRecord = operation('workflows.readRecord', 'read', async ({ db }, id: number) => {
  const [run, steps] = await Promise.all([
    db.one<RunRow & { input: string }>(sql`
      SELECT r.*, i.input FROM gatun.runs r JOIN gatun.run_inputs i ON i.run_id = r.id
      WHERE r.id = ${id} AND r.state = 'failed'`),
    db.all<StepRow>(sql`SELECT * FROM gatun.run_steps WHERE run_id = ${id}`),
  ]);
  return run && { run, steps };
});

interface RunQuery {
  workflow?: string;
  group?: string;
  states?: readonly RunState[];
  limit: number;
  cursor?: number;
}

export const listRuns = operation(
  'workflows.list',
  'read',
  async ({ db }, { workflow, group, states = RUN_STATES, limit, cursor }: RunQuery) => {
    const others = [
      equals('workflow', workflow),
      group !== undefined && sql`grp = ${group} AND grp <> ''`,
      cursor !== undefined && sql`id < ${cursor}`,
    ];
    // Each state's newest are read from an index, however many runs the others have.
    const rows = await db.all<RunRow>(
      forEach(
        [...new Set(states)].map((wanted) => ({ wanted })),
        { wanted: 'text' },
        ({ wanted }) => sql`
        SELECT id, salt, workflow, state, lane, grp, created_at, finished_at, parent_id,
          CASE WHEN state <> 'completed' THEN outcome END AS outcome
        FROM gatun.runs WHERE ${allOf(sql`state = ${wanted}`, ...others)} ORDER BY id DESC LIMIT ${limit + 1}`,
      ),
    );
    rows.sort((a, b) => b.id - a.id);
    return toPage(rows, limit, ({ id }) => id, summarise);
  },
);

/** Null for a run that does not exist. */
export type RunEnd = Pick<RunRow, 'state' | 'outcome'> | null;

export const readEnds = operation('workflows.ends', 'poll', async ({ db }, publicIds: string[]) => {
  const wanted = publicIds.map((text) => ({ text, ...must(parseId('run', text)) }));
  const found = await db.tuples<
    [id: number, salt: number, finishedAt: number | null, RunState, string | null]
  >(sql`
    SELECT id, salt, finished_at, state, outcome FROM gatun.runs WHERE id ${among(wanted.map(({ id }) => id))}`);
  const byId = new Map(found.map((row) => [row[0], row]));
  return wanted.flatMap(({ text, id, salt }): [string, RunEnd][] => {
    const row = byId.get(id);
    if (row?.[1] !== salt) return [[text, null]];
    const [, , finishedAt, state, outcome] = row;
    return finishedAt === null ? [] : [[text, { state, outcome }]];
  });
});

/** Those of these runs that are unfinished, and whose code no worker is running. */
export const findResting = operation('workflows.resting', 'poll', async ({ db }, publicIds: string[]) => {
  const idOf = (text: string) => must(parseId('run', text)).id;
  const rows = await db.tuples<[number]>(
    sql`SELECT id FROM gatun.runs WHERE id ${among(publicIds.map(idOf))} AND finished_at IS NULL AND awake = 0`,
  );
  const resting = new Set(rows.flat());
  return publicIds.filter((text) => resting.has(idOf(text)));
});
