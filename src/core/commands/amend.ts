import { sql, update } from '../../store/sql.js';
import { type Extra, parseExtra } from '../contents.js';
import type { Lock, Tx } from '../operation.js';

// Changes to what is stored of a message that leave its place in the queues alone.

/** A message's address, and its `extra` if that has a fallback, whose steps have addresses too. */
export interface MessageAddress {
  id: number;
  provider: string;
  address: string | null;
  spelling: string | null;
  extra: string | null;
}

export async function readMessageAddresses(
  { db }: Tx,
  after: number,
  limit: number,
): Promise<MessageAddress[]> {
  const rows = await db.all<MessageAddress>(sql`
    SELECT id, provider, address, spelling, extra FROM gatun.messages WHERE id > ${after} ORDER BY id LIMIT ${limit}`);
  return rows.map((row) => (parseExtra(row.extra).fallback?.length ? row : { ...row, extra: null }));
}

export function changeAddresses(
  { db }: Lock,
  rows: readonly Pick<MessageAddress, 'id' | 'address' | 'spelling'>[],
): void {
  if (rows.length > 0)
    db.write(update('messages', rows, { id: 'int' }, { address: 'text', spelling: 'text' }));
}

/** Does nothing if another provider's worker has moved the message on to its next step since it was read. */
export function changeFallback({ db }: Tx, { id, extra }: MessageAddress, fallback: Extra['fallback']): void {
  const next = JSON.stringify({ ...parseExtra(extra), fallback });
  db.write(sql`UPDATE gatun.messages SET extra = ${next} WHERE id = ${id} AND extra = ${extra}`);
}
