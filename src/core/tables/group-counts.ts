import { insert, SKIP_LOCKED, sql } from '../../store/sql.js';
import type { Db } from '../../store/store.js';
import { BATCH } from '../operation.js';
import { isInternal } from '../source.js';
import type { MessageState } from '../types.js';

export interface GroupCount {
  grp: string;
  waiting: number;
  failed: number;
}

const COUNT_TYPES = { grp: 'text', waiting: 'int', failed: 'int' } as const;

/** What one transaction adds to its groups' counts. A message that it both admits and leases costs no write. */
export class GroupCounts {
  readonly #changes = new Map<string, GroupCount>();

  add(grp: string, state: MessageState | undefined, count: number): void {
    if (!grp || (state !== 'waiting' && state !== 'failed')) return;
    const change = this.#changes.get(grp) ?? { grp, waiting: 0, failed: 0 };
    change[state] += count;
    this.#changes.set(grp, change);
  }

  save(db: Db, provider: string): void {
    const rows = [...this.#changes.values()].filter(({ waiting, failed }) => waiting !== 0 || failed !== 0);
    this.#changes.clear();
    if (rows.length === 0 || isInternal(provider)) return;
    db.write(sql`
      ${insert('group_counts', rows, COUNT_TYPES, { provider })} ON CONFLICT (provider, grp) DO UPDATE
      SET waiting = old.waiting + excluded.waiting, failed = old.failed + excluded.failed`);
  }
}

/** Deletes a batch of the rows that count nothing, and says whether there may be more. */
export async function forgetEmptyCounts(db: Db): Promise<boolean> {
  const deleted = await db.tuples(sql`
    DELETE FROM gatun.group_counts WHERE (provider, grp) IN (
      SELECT provider, grp FROM gatun.group_counts WHERE waiting = 0 AND failed = 0 LIMIT ${BATCH} ${SKIP_LOCKED})
    RETURNING 1`);
  return deleted.length === BATCH;
}
