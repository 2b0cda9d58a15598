import { among, type Sql, sql } from '../store/sql.js';

export interface ScheduleRow {
  name: string;
  definition: string;
  nextAt: number;
  lastAt: number | null;
  lastId: string | null;
  /** Why the latest firing made nothing. */
  error: string | null;
  errorAt: number | null;
  /** 1 if it comes from `putSchedule`. */
  stored: number;
  grp: string;
}

/** The holds that have paused these schedules as a whole, to follow `SELECT …`. */
export function pausesOf(names: readonly string[]): Sql {
  return sql`FROM gatun.holds WHERE grp = '' AND provider = '' AND lane = -1 AND schedule ${among(names, 'text')}`;
}
