import { randomBytes } from 'node:crypto';
import { ID_KEY_BYTES } from '../basics/public-ids.js';
import { sql } from './sql.js';
import type { Db } from './store.js';

const NAME = 'id key';

/** The key of opaque ids, which the first process to open the database makes. */
export async function ensureIdKey(db: Db): Promise<string> {
  const row = await db.one<{ value: string }>(sql`SELECT value FROM gatun.meta WHERE name = ${NAME}`);
  if (row) return row.value;
  addIdKey(db, randomBytes(ID_KEY_BYTES).toString('hex'));
  return ensureIdKey(db);
}

export function addIdKey(db: Db, key: string): void {
  db.write(sql`INSERT INTO gatun.meta (name, value) VALUES (${NAME}, ${key}) ON CONFLICT DO NOTHING`);
}

export async function removeIdKey(db: Db): Promise<string | undefined> {
  const row = await db.one<{ value: string }>(
    sql`DELETE FROM gatun.meta WHERE name = ${NAME} RETURNING value`,
  );
  return row?.value;
}
