import { parseId } from '../basics/ids.js';
import { isoTime } from '../basics/time.js';
import { ANNOUNCED, locateOne, readHolds, readTime, stateOf, type Tx } from '../core/index.js';
import { LANES } from '../rules/lanes.js';
import type { RunRow } from './rows.js';
import { countWorkers } from './status.js';
import type { RunWait, StepView } from './types.js';

/** What an unfinished run waits for, if anything. Of several steps it is the one whose time is up first. */
export async function explainWait(
  tx: Tx,
  { workflow, lane, state, dueAt, inLine, held }: RunRow & { held: number },
  steps: readonly StepView[],
): Promise<RunWait | undefined> {
  const [now, workersOf] = await Promise.all([readTime(tx), countWorkers(tx, [workflow])]);
  if (workersOf(workflow, lane) === 0) {
    const where = workersOf(workflow) > 0 ? ` in the ${LANES[lane]} lane` : '';
    return { reason: 'worker', detail: `No worker has the workflow "${workflow}"${where}` };
  }
  if (held) return { reason: 'hold', detail: 'A hold covers this run' };
  if (state === 'parked') return undefined;
  if (inLine) return { reason: 'maxActive', detail: 'Room under maxActive' };
  if (state === 'queued' && dueAt > now)
    return { reason: 'startAt', detail: 'Its start', until: isoTime(dueAt) };

  const [step, ...others] = steps
    .filter(({ state, kind }) => state === 'waiting' && kind !== 'each')
    .sort((a, b) => timeOf(a) - timeOf(b));
  if (!step) return undefined;
  const { kind, name, until, targetId } = step;
  const isHeld = await isMessageHeld(tx, targetId);
  const what = `${kind === 'step' ? 'Another attempt at' : `The ${kind}`} ${JSON.stringify(name)}${isHeld ? ', whose message is under a hold' : ''}`;
  return {
    reason: isHeld && others.length === 0 ? 'hold' : 'step',
    detail: others.length > 0 ? `${what}, and ${others.length} more` : what,
    ...(until && { until }),
  };
}

async function isMessageHeld(tx: Tx, targetId: string | undefined): Promise<boolean> {
  const id = parseId('msg', targetId);
  const message = id && (await locateOne(tx, id));
  if (!message?.span || stateOf(message) !== 'waiting') return false;
  const { provider, span } = message;
  return (await readHolds(tx.db, provider, [span], ANNOUNCED))(span).length > 0;
}

function timeOf({ until }: StepView): number {
  return until ? Date.parse(until) : Number.MAX_SAFE_INTEGER;
}
