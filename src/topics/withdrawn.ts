import { sum } from '../basics/collections.js';
import { must } from '../basics/errors.js';
import { formatId, parseId } from '../basics/ids.js';
import { NEVER } from '../basics/time.js';
import type { PendingCancel } from '../core/index.js';
import {
  findCancelling,
  idsOf,
  type MessageState,
  readPendingCancels,
  readTime,
  type Tx,
} from '../core/index.js';
import { isNamed } from '../messages/cancel-later.js';
import { among, sql } from '../store/sql.js';
import { left } from './feed.js';
import { PUBLICATION, type PublicationRow } from './rows.js';
import { readStandings, type Standing } from './standing.js';

/** Those of these publications that were cancelled, or that ended or expired before they reached anyone. */
export async function findWithdrawnPublications(tx: Tx, publicIds: readonly string[]): Promise<string[]> {
  const ids = publicIds.map((text) => must(parseId('pub', text)).id);
  const [cancels, now, rows] = await Promise.all([
    readPendingCancels(tx.db),
    readTime(tx),
    tx.db.all<PublicationRow>(sql`SELECT ${PUBLICATION} FROM gatun.publications WHERE id ${among(ids)}`),
  ]);
  const standings = await readStandings(tx, rows);
  const waiting = idsOf([...standings.values()].flatMap(({ waiting }) => waiting));
  const cancelling = await findCancelling(tx.db, cancels, waiting);
  const ending = rows.filter(
    (row) => cancels.length > 0 && isEnding(row, must(standings.get(row.id)), cancels, cancelling),
  );
  return withdrawnAmong(rows, standings, now, new Set(ending.map(({ id }) => id)));
}

/** Whether cancels that have yet to be applied cover all that is left of a publication. */
function isEnding(
  { id, salt, lane, grp }: PublicationRow,
  { feeds, waiting }: Standing,
  cancels: readonly PendingCancel[],
  cancelling: ReadonlyMap<number, unknown>,
): boolean {
  const wholly = cancels
    .flatMap((cancel) => ('selection' in cancel ? cancel.selection : []))
    .filter(
      (selection) =>
        !isNamed(selection) &&
        id <= must(selection.cutoff).lastPublication &&
        (selection.lane ?? lane) === lane &&
        (selection.grp ?? grp) === grp &&
        (selection.publicationId ?? formatId('pub', salt, id)) === formatId('pub', salt, id),
    );
  const open = feeds.filter((feed) => left(feed) > 0);
  const named = idsOf(waiting).filter((each) => cancelling.has(each));
  return (
    (named.length > 0 && named.length === sum(open.map(left))) ||
    (wholly.length > 0 && open.every((feed) => wholly.some(({ provider }) => provider === feed.provider)))
  );
}

export function withdrawnAmong(
  rows: readonly PublicationRow[],
  standings: Map<number, Standing>,
  now: number,
  ending?: ReadonlySet<number>,
): string[] {
  return rows
    .filter(({ id, cancelledAt, expiresAt }) => {
      const own = must(standings.get(id)).feeds;
      const count = (state: MessageState) => sum(own.map(({ progress }) => progress.counts[state]));
      const isOver = own.some((feed) => left(feed) > 0)
        ? (expiresAt ?? NEVER) <= now
        : count('cancelled') + count('expired') > 0;
      return (
        cancelledAt !== null ||
        ((isOver || ending?.has(id)) && count('sending') + count('sent') + count('failed') === 0)
      );
    })
    .map(({ id, salt }) => formatId('pub', salt, id));
}
