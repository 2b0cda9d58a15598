import type { Pool } from 'pg';
import { invalid } from '../basics/errors.js';
import { NO_KEYS } from '../basics/keyring.js';
import type { Logger } from '../basics/logger.js';
import type { Seams } from '../core/index.js';
import { SqliteStore } from '../store/sqlite/sqlite-store.js';
import type { Store } from '../store/store.js';
import { SEAMS } from './operations.js';
import { requireSqliteFiles } from './sqlite-files.js';
import { whyNotAPath } from './sqlite-path.js';
import type { PostgresPool } from './types.js';

export function isPostgres(database: string | PostgresPool): boolean {
  return typeof database !== 'string' || /^postgres(ql)?:\/\//i.test(database);
}

function explainBadUrl(error: unknown): never {
  if (error instanceof Error && Object(error.cause).code === 'ERR_INVALID_URL') {
    throw invalid('database', 'is not a valid URL; in its password, write # / ? as %23 %2F %3F');
  }
  throw error;
}

export async function openStore(
  database: string | PostgresPool,
  schema: string,
  keyring = NO_KEYS,
  logger?: Logger,
): Promise<Store<Seams>> {
  if (typeof database !== 'string' || isPostgres(database)) {
    const { PostgresStore } = await import('../store/postgres/postgres-store.js');
    return PostgresStore.open(database as string | Pool, schema, SEAMS, keyring, logger).catch(explainBadUrl);
  }
  const problem = whyNotAPath(database);
  if (problem) throw invalid('database', problem);
  if (process.env.AWS_LAMBDA_FUNCTION_NAME) {
    throw invalid(
      'database',
      "a Lambda function's disk does not last, so SQLite would lose messages; use PostgreSQL",
    );
  }
  return SqliteStore.open(database, requireSqliteFiles('database'), keyring);
}
