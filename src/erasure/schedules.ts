import { BATCH, operation } from '../core/index.js';
import type { ScheduleRow } from '../schedules/rows.js';
import { allOf, sql } from '../store/sql.js';

/** No index leads to an address, so for one this goes through every stored schedule. */
export const findSchedules = operation(
  'erasure.findSchedules',
  'read',
  async ({ db }, { group, after }: { group: string | undefined; after: string }) => {
    const which = allOf(
      group !== undefined && sql`grp = ${group} AND grp <> ''`,
      sql`stored = 1 AND name > ${after}`,
    );
    const rows = await db.all<ScheduleRow>(
      sql`SELECT * FROM gatun.schedules WHERE ${which} ORDER BY name LIMIT ${BATCH}`,
    );
    return { rows, next: rows[BATCH - 1]?.name };
  },
);

export interface ScheduleErasure {
  name: string;
  /** Its definition without the address. With none, the whole schedule goes. */
  keep?: string;
}

export const eraseSchedules = operation(
  'erasure.eraseSchedules',
  'write',
  async ({ db }, all: ScheduleErasure[]) => {
    for (const { name, keep } of all) {
      const row = sql`name = ${name} AND stored = 1`;
      db.write(
        keep
          ? sql`UPDATE gatun.schedules SET definition = ${keep} WHERE ${row}`
          : sql`DELETE FROM gatun.schedules WHERE ${row}`,
      );
    }
  },
);
