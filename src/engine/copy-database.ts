import { existsSync } from 'node:fs';
import { z } from 'zod';
import { conflict, invalid, must } from '../basics/errors.js';
import { NO_KEYS } from '../basics/keyring.js';
import { fields, validate } from '../basics/validate.js';
import { LEASE_TERM, liveWorkers, placeHold, readProviderStates } from '../core/index.js';
import { copyTables } from '../store/copy-tables.js';
import { migrate } from '../store/migrate.js';
import { sql } from '../store/sql.js';
import type { SqliteConnection } from '../store/sqlite/connection.js';
import type { Db } from '../store/store.js';
import { placeFields } from './config.js';
import { isPostgres, openStore } from './open-store.js';
import { requireSqliteFiles } from './sqlite-files.js';
import type { PostgresPool } from './types.js';

export interface CopyOptions {
  /** The path of a SQLite file on which no worker runs. */
  from: string;
  /** A `postgres://` URL, or your own pool. */
  to: string | PostgresPool;
  /** The PostgreSQL schema, which must be new or empty. Default `gatun`. */
  schema?: string;
}

export interface Copied {
  /** The number of rows copied, by table. */
  tables: Record<string, number>;
}

const copySchema = fields({
  // The value is left out of the error, since it may be a URL with a password.
  from: z.string().refine(existsSync, 'there is no such file; give the path of a SQLite database'),
  to: placeFields.database.refine(isPostgres, 'give a postgres:// URL or a pg.Pool'),
  schema: placeFields.schema,
});

/**
 * Copies a stopped SQLite database into PostgreSQL, all or nothing. Ids, limits used and holds carry over.
 * The file is left paused.
 *
 * @example
 * await copyDatabase({ from: './gatun.db', to: 'postgres://db.internal/app' });
 */
export async function copyDatabase(options: CopyOptions): Promise<Copied> {
  const { from, to, schema } = validate(copySchema, options);
  requireSqliteFiles('from');
  const { SqliteConnection, explainSqliteError } = await import('../store/sqlite/connection.js');
  let connection: SqliteConnection | undefined;
  try {
    connection = new SqliteConnection(from, NO_KEYS);
    // The write lock keeps every other process from changing the file until the copy has committed.
    const { output } = await connection.transact('write', undefined, async (db) => {
      await prepareSource(db);
      const source = { connection: must(connection), db };
      const store = await openStore(to, schema);
      const run = (target: Db) => copyTables(source, target, schema);
      const copied = await store
        .run({ name: 'copy', mode: 'write', run }, undefined, { long: true })
        .finally(() => store.close());
      await pauseSource(db);
      return copied;
    });
    return { tables: output.output };
  } catch (error) {
    throw explainSqliteError(error, from);
  } finally {
    connection?.close();
  }
}

/** The file keeps its messages, which a worker that is started on it by mistake would send a second time. */
async function pauseSource(db: Db): Promise<void> {
  const reason = 'This file was copied to PostgreSQL. Resume it only if nothing sends from the copy.';
  await placeHold({ db, events: [] }, { kind: 'pause', reason, author: 'gatun copy' });
}

async function prepareSource(db: Db): Promise<void> {
  if (!(await db.one(sql`SELECT 1 FROM sqlite_schema WHERE name = 'providers'`))) {
    throw invalid('from', 'this file is not a Gatun database');
  }
  await migrate(db);
  const states = await readProviderStates(db);
  const served = [...states.keys()]
    .sort()
    .findLast((name) => liveWorkers(must(states.get(name)), Date.now()).length > 0);
  if (served) {
    const problem = `a worker still serves ${served}; stop it, or wait ${LEASE_TERM / 1000} s if it was killed`;
    throw conflict('from', problem);
  }
}
