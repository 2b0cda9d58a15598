import { conflict, must } from '../basics/errors.js';
import { DAY, HOUR } from '../basics/time.js';
import { type AnyOperation, type Cutoffs, deleteBatch, operation, readTime, type Tx } from '../core/index.js';
import { among, FOR_UPDATE, sql } from '../store/sql.js';
import type { Definition } from './definition.js';
import { claimDue, findNextDue } from './due.js';
import { nextAfterEdit } from './edit.js';
import { expireHeld, providersUnderHolds } from './expire-held.js';
import { fire } from './fire.js';
import { nextFiring } from './next-firing.js';
import { getSchedule, listSchedules, pageSchedules } from './read.js';
import type { ScheduleRow } from './rows.js';
import { alertUnopened } from './sealing.js';
import { deleteSchedule, putSchedules } from './stored.js';

export const SCHEDULES_HINT = '+schedules';

/** Adds the schedules that are new. */
export const register = operation(
  'schedules.register',
  'write',
  async (tx, definitions: Record<string, string>) => {
    await addSchedules(tx, definitions);
    const taken = await tx.db.one<ScheduleRow>(
      sql`SELECT name FROM gatun.schedules WHERE name ${among(Object.keys(definitions), 'text')} AND stored = 1`,
    );
    if (taken)
      throw conflict(
        `schedules.${taken.name}`,
        'a stored schedule has this name; use another, or delete that one first',
      );
  },
);

async function addSchedules(tx: Tx, definitions: Record<string, string>): Promise<void> {
  const now = await readTime(tx);
  for (const name of Object.keys(definitions).sort()) {
    const json = must(definitions[name]);
    tx.db.write(sql`
      INSERT INTO gatun.schedules (name, definition, next_at) VALUES (${name}, ${json}, ${nextFiring(JSON.parse(json), now)})
      ON CONFLICT DO NOTHING`);
  }
}

/** Puts these definitions in the place of the stored ones. A new time counts from `since`. */
export async function adoptSchedules(
  tx: Tx,
  definitions: Record<string, string>,
  since: number,
): Promise<void> {
  const { db } = tx;
  const names = Object.keys(definitions);
  if (names.length === 0) return;
  await addSchedules(tx, definitions);
  const rows = await db.all<ScheduleRow>(
    sql`SELECT * FROM gatun.schedules WHERE name ${among(names, 'text')} AND stored = 0 ORDER BY name ${FOR_UPDATE}`,
  );
  for (const stored of rows) {
    const json = must(definitions[stored.name]);
    if (stored.definition === json) continue;
    const nextAt = nextAfterEdit(stored, JSON.parse(json), since);
    db.write(
      sql`UPDATE gatun.schedules SET definition = ${json}, next_at = ${nextAt} WHERE name = ${stored.name}`,
    );
    db.hint(SCHEDULES_HINT);
  }
}

/** A clock that goes back further than this was wrong, and what fired by it fired at the wrong time. */
const CLOCK_CORRECTION = 3 * HOUR;

/**
 * The firing to go back to, if the clock has been set back past one. As with daylight saving, a time of day that
 * comes twice fires once, and a schedule that fires hourly or more often goes on.
 */
export function firingAfterClockStep(
  { definition, nextAt, lastAt }: ScheduleRow,
  now: number,
): number | undefined {
  const parsed: Definition = JSON.parse(definition);
  const sooner = nextFiring(parsed, now);
  if (sooner >= nextAt) return undefined;
  const isRepeat = lastAt !== null && lastAt >= sooner && lastAt - now <= CLOCK_CORRECTION;
  const interval = nextFiring(parsed, sooner) - sooner;
  // After a small step the next firing is hardly late, and another would be a double.
  const isStalled = interval <= HOUR && nextAt - (lastAt ?? 0) <= HOUR && nextAt - now > 1.5 * interval;
  return isRepeat && !isStalled ? undefined : sooner;
}

export const rewind = operation(
  'schedules.rewind',
  'write',
  async ({ db }, { seen, to }: { seen: ScheduleRow; to: number }) => {
    db.write(
      sql`UPDATE gatun.schedules SET next_at = ${to} WHERE name = ${seen.name} AND next_at = ${seen.nextAt}`,
    );
  },
);

export const readSchedules = operation('schedules.read', 'read', async (tx, _: undefined) => {
  const [now, rows] = await Promise.all([
    readTime(tx),
    tx.db.all<ScheduleRow>(sql`SELECT * FROM gatun.schedules WHERE stored = 0 ORDER BY name`),
  ]);
  return { now, rows };
});

/** A schedule that no worker has fired for this long has left every config. */
export function pruneSchedules({ db }: Tx, { now }: Cutoffs): Promise<boolean> {
  return deleteBatch(db, 'schedules', 'name', sql`stored = 0 AND next_at < ${now - 90 * DAY}`);
}

export const scheduleOperations: readonly AnyOperation[] = [
  register,
  rewind,
  readSchedules,
  fire,
  listSchedules,
  pageSchedules,
  getSchedule,
  putSchedules,
  deleteSchedule,
  findNextDue,
  claimDue,
  alertUnopened,
  providersUnderHolds,
  expireHeld,
];
