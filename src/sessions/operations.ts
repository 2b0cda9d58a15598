import { isoTime } from '../basics/time.js';
import type { Extension } from '../dispatch/extension.js';
import { operation, readTime } from '../dispatch/operation.js';
import { sql } from '../store/sql.js';

const PREFIX = 'ended session ';

/** Sign-outs are rare, so each also clears away those of sessions that have run out by now. */
export const endSession = operation(
  'sessions.end',
  'write',
  async (tx, { id, lifetime }: { id: string; lifetime: number }) => {
    const now = await readTime(tx);
    tx.db.write(sql`DELETE FROM gatun.meta WHERE name LIKE ${`${PREFIX}%`} AND value < ${isoTime(now)}`);
    tx.db.write(sql`
      INSERT INTO gatun.meta (name, value) VALUES (${PREFIX + id}, ${isoTime(now + lifetime)})
      ON CONFLICT DO NOTHING`);
  },
);

export const hasSessionEnded = operation('sessions.hasEnded', 'read', async ({ db }, id: string) =>
  Boolean(await db.one(sql`SELECT 1 FROM gatun.meta WHERE name = ${PREFIX + id}`)),
);

export const sessionsExtension: Extension = { operations: [endSession, hasSessionEnded] };
