import { groupBy } from '../../basics/collections.js';
import { shortHash } from '../../basics/short-hash.js';
import { among, insert, sql } from '../../store/sql.js';
import type { Db } from '../../store/store.js';
import { idsOf, type Span } from '../span.js';

/** A message that has been sent towards a cap, or whose call is under way. With a fallback it may count for several. */
export interface CapUse {
  messageId: number;
  key: string;
  startedAt: number;
  isSent: number;
  expiresAt: number;
}

export function capKey(category: string, grp: string, address: string): string {
  return shortHash(JSON.stringify([category, grp, address]));
}

/** By key. A cap spans providers, so no provider's lock covers it: this takes one for all caps, until the commit. */
export async function lockCapUses(db: Db, keys: readonly string[]): Promise<Map<string, CapUse[]>> {
  db.write(
    sql`INSERT INTO gatun.meta AS old (name, value) VALUES ('caps', '') ON CONFLICT (name) DO UPDATE SET value = old.value`,
  );
  const uses = await db.all<CapUse>(
    sql`SELECT * FROM gatun.cap_uses WHERE key ${among([...new Set(keys)], 'text')}`,
  );
  return groupBy(uses, ({ key }) => key);
}

export function beginCapUses(
  db: Db,
  uses: readonly Pick<CapUse, 'messageId' | 'key' | 'expiresAt'>[],
  now: number,
): void {
  db.write(sql`
    ${insert('cap_uses', uses, { messageId: 'int', key: 'text', expiresAt: 'real' }, { startedAt: now, isSent: 0 })}
    ON CONFLICT (message_id, key) DO UPDATE
    SET started_at = excluded.started_at, expires_at = excluded.expires_at`);
}

/** A call that may have arrived counts as sent. */
export function endCapUses(db: Db, calls: readonly { span: Span; isSent: boolean }[]): void {
  const idsWhere = (isSent: boolean) =>
    idsOf(calls.flatMap((call) => (call.isSent === isSent ? call.span : [])));
  const [sent, others] = [idsWhere(true), idsWhere(false)];
  if (sent.length > 0) db.write(sql`UPDATE gatun.cap_uses SET is_sent = 1 WHERE message_id ${among(sent)}`);
  if (others.length > 0)
    db.write(sql`DELETE FROM gatun.cap_uses WHERE message_id ${among(others)} AND is_sent = 0`);
}
