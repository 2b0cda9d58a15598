import { among, insert, type Sql, sql } from '../../store/sql.js';
import type { Db } from '../../store/store.js';
import type { Lock } from '../operation.js';
import { erasedForm } from '../opt-outs.js';

// A message that falls back takes the address of its next step. The one that it leaves is kept as a hash in its
// history, with the provider as the entry, so that a search still finds it.

interface Left {
  provider: string;
  key: string;
}

export function noteEarlierAddress(db: Db, ids: readonly number[], { provider, key }: Left): void {
  const rows = ids.map((messageId) => ({ messageId }));
  const shared = { kind: 'address', position: 0, entry: JSON.stringify(provider), key: erasedForm(key) };
  db.write(sql`${insert('message_history', rows, { messageId: 'int' }, shared)} ON CONFLICT DO NOTHING`);
}

/** The newest messages below `before` that have left an address with this key. `which` is a condition on their rows. */
export async function readEarlierAddressees(
  db: Db,
  key: string,
  { before, limit, which }: { before: number; limit: number; which: Sql },
): Promise<{ id: number; provider: string }[]> {
  const rows = await db.tuples<[number, string]>(sql`
    SELECT message_id, entry FROM gatun.message_history h
    WHERE kind = 'address' AND key = ${erasedForm(key)} AND message_id + 0 < ${before}
      AND (SELECT 1 FROM gatun.messages WHERE id = h.message_id AND ${which}) IS NOT NULL
    ORDER BY message_id + 0 DESC LIMIT ${limit}`);
  return rows.map(([id, entry]) => ({ id, provider: JSON.parse(entry) }));
}

export function forgetEarlierAddresses({ db, provider }: Lock, keys: readonly string[]): void {
  db.write(sql`
    DELETE FROM gatun.message_history
    WHERE kind = 'address' AND key ${among(keys.map(erasedForm), 'text')} AND entry = ${JSON.stringify(provider)}`);
}
