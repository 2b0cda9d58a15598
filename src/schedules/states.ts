import { groupBy } from '../basics/collections.js';
import { SECOND } from '../basics/time.js';
import { readHolds, readTime, type Tx } from '../core/index.js';
import { laneIndex } from '../rules/lanes.js';
import { sql } from '../store/sql.js';
import type { Definition } from './definition.js';
import { readLastErrors } from './last-errors.js';
import type { ScheduleRow } from './rows.js';
import type { ScheduleView } from './types.js';

/** By now another worker would have taken over from one that died. */
const LATE_AFTER = 30 * SECOND;

/** The names of the schedules in the configs of live workers. */
export async function readDeclared({ db }: Tx): Promise<string[]> {
  const workers = await db.tuples<[string]>(sql`SELECT declared FROM gatun.workers WHERE until > ${db.time}`);
  return workers.flatMap(([declared]) => Object.keys(JSON.parse(declared).schedules));
}

/** Gives each of these its state. `own` are the names in the caller's config. */
export async function readStates(
  tx: Tx,
  rows: readonly ScheduleRow[],
  own: readonly string[],
): Promise<(row: ScheduleRow, isPaused: boolean) => Pick<ScheduleView, 'state' | 'lastError'>> {
  const [now, declared, held, lastErrorOf] = await Promise.all([
    readTime(tx),
    readDeclared(tx),
    findHeld(tx, rows),
    readLastErrors(tx, rows),
  ]);
  const configured = new Set([...own, ...declared]);
  const stateOf = (row: ScheduleRow, isPaused: boolean): ScheduleView['state'] => {
    if (!row.stored && !configured.has(row.name)) return 'removed';
    if (isPaused || held.has(row.name)) return 'held';
    if (row.nextAt + LATE_AFTER < now) return 'late';
    return lastErrorOf(row) ? 'failing' : 'active';
  };
  return (row, isPaused) => {
    const lastError = lastErrorOf(row);
    return { state: stateOf(row, isPaused), ...(lastError && { lastError }) };
  };
}

/** Those of which a hold covers all that they make. */
async function findHeld({ db }: Tx, rows: readonly ScheduleRow[]): Promise<Set<string>> {
  const traffic = rows.map(({ name, grp, definition }) => {
    const { lane, send, publish, run }: Definition = JSON.parse(definition);
    const source = { schedule: name, topic: publish?.topic, workflow: run?.workflow };
    return { provider: send?.provider ?? '', grp, lane: laneIndex(lane), source };
  });
  const held = [...groupBy(traffic, ({ provider }) => provider)].map(async ([provider, items]) => {
    const holdsOn = await readHolds(db, provider, items);
    return items.filter((item) => holdsOn(item).length > 0);
  });
  return new Set((await Promise.all(held)).flat().map(({ source }) => source.schedule));
}
