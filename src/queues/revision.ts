import { sql } from '../store/sql.js';

/** One number counts all changes, so that a process can see with one small read that it has missed none. */
export const NEXT_REVISION = sql`
  INSERT INTO gatun.meta AS old (name, value) VALUES ('queues', '1')
  ON CONFLICT (name) DO UPDATE SET value = CAST(CAST(old.value AS INTEGER) + 1 AS TEXT)`;
