import { parseId } from '../basics/ids.js';
import { isoTime } from '../basics/time.js';
import { locate, type Tx } from '../core/index.js';
import { among, sql } from '../store/sql.js';
import { hasFailed } from '../topics/present-publications.js';
import { PUBLICATION, type PublicationRow } from '../topics/rows.js';
import { readStandings } from '../topics/standing.js';
import { readRunErrors } from '../workflows/read.js';
import type { ScheduleRow } from './rows.js';
import type { ScheduleView } from './types.js';

/** Gives each of these its `lastError`. */
export async function readLastErrors(
  tx: Tx,
  rows: readonly ScheduleRow[],
): Promise<(row: ScheduleRow) => ScheduleView['lastError']> {
  const idOf = (kind: 'msg' | 'pub' | 'run', { lastId }: ScheduleRow) => parseId(kind, lastId)?.id;
  const made = (kind: 'msg' | 'pub' | 'run') => rows.flatMap((row) => idOf(kind, row) ?? []);
  const [msg, pub, run] = await Promise.all([
    readMessageErrors(tx, made('msg')),
    readPublicationErrors(tx, made('pub')),
    readRunErrors(tx, made('run')),
  ]);
  return (row) => {
    const detail =
      row.error ??
      msg.get(idOf('msg', row) ?? 0) ??
      pub.get(idOf('pub', row) ?? 0) ??
      run.get(idOf('run', row) ?? 0);
    return detail === undefined ? undefined : { at: isoTime(row.errorAt ?? row.lastAt ?? 0), detail };
  };
}

async function readMessageErrors(tx: Tx, ids: readonly number[]): Promise<Map<number, string>> {
  return new Map(
    (await locate(tx, ids)).flatMap(({ id, outcome }) =>
      outcome?.state === 'failed' || outcome?.state === 'expired'
        ? [[id, `Its message ${outcome.state}. ${outcome.detail ?? ''}`.trim()]]
        : [],
    ),
  );
}

async function readPublicationErrors(tx: Tx, ids: readonly number[]): Promise<Map<number, string>> {
  if (ids.length === 0) return new Map();
  const rows = await tx.db.all<PublicationRow>(
    sql`SELECT ${PUBLICATION} FROM gatun.publications WHERE id ${among(ids)}`,
  );
  const standings = await readStandings(tx, rows);
  const failed = rows.filter((row) => hasFailed(row, standings.get(row.id)?.feeds ?? []));
  return new Map(failed.map(({ id }) => [id, 'Its publication failed, and was sent to nobody.']));
}
