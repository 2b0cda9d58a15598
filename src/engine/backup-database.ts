import { existsSync, renameSync } from 'node:fs';
import { mkdir, mkdtemp, open, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { z } from 'zod';
import { conflict, GatunError, invalid, messageOf } from '../basics/errors.js';
import { fields, validate } from '../basics/validate.js';
import { placeFields } from './config.js';
import { isPostgres } from './open-store.js';
import { requireSqliteFiles } from './sqlite-files.js';
import { whyNotAPath } from './sqlite-path.js';
import type { PostgresPool } from './types.js';

export interface BackupOptions {
  /** The config's `database`, which must be the path of a SQLite file. Workers may be running on it. */
  from: string | PostgresPool;
  /** The path of the backup, which must not exist yet. */
  to: string;
}

export interface BackedUp {
  bytes: number;
}

const backupSchema = fields({
  from: placeFields.database,
  to: z.string().refine((to) => to !== '' && !whyNotAPath(to), 'give the path of a new file'),
});

/**
 * Copies a SQLite database as it is at one moment, to a file that only its owner can read. The file gets its name
 * once it is whole and on disk.
 *
 * @example
 * await backupDatabase({ from: './gatun.db', to: './backups/monday.db' });
 */
export async function backupDatabase(options: BackupOptions): Promise<BackedUp> {
  const { from, to } = validate(backupSchema, options);
  if (typeof from !== 'string' || isPostgres(from)) {
    const command = 'pg_dump --schema=gatun --format=custom --file=FILE URL';
    throw invalid('from', `this backs up SQLite only; for PostgreSQL, run "${command}" with your schema`);
  }
  if (!existsSync(from)) throw invalid('from', 'there is no such file; give the path of a SQLite database');
  if (['-wal', '-shm', '-journal', '-bell'].some((suffix) => resolve(to) === resolve(from) + suffix))
    throw invalid('to', 'the database uses that name for a file of its own; give another');
  refuseExisting(to);
  requireSqliteFiles('from');
  const { explainSqliteError } = await import('../store/sqlite/connection.js');
  const { copySnapshot } = await import('../store/sqlite/snapshot.js');
  try {
    return await writeWhole(resolve(to), (partial) => copySnapshot(from, partial));
  } catch (error) {
    if (error instanceof Error && 'syscall' in error) {
      throw new GatunError('storage_unavailable', `The backup cannot be written (${messageOf(error)}).`);
    }
    throw explainSqliteError(error, `${from} to ${to}`);
  }
}

async function writeWhole(to: string, write: (partial: string) => Promise<void>): Promise<BackedUp> {
  await mkdir(dirname(to), { recursive: true });
  // A folder, since SQLite puts its journal beside the file.
  const folder = await mkdtemp(`${to}.partial-`);
  try {
    const partial = join(folder, 'backup');
    await (await open(partial, 'wx', 0o600)).close();
    await write(partial);
    const bytes = await sync(partial, 'r+');
    refuseExisting(to);
    renameSync(partial, to);
    // Windows cannot sync a folder.
    if (process.platform !== 'win32') await sync(dirname(to), 'r');
    return { bytes };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Resolves to the size of what is now on disk. */
async function sync(path: string, flags: string): Promise<number> {
  const handle = await open(path, flags);
  try {
    await handle.sync();
    return (await handle.stat()).size;
  } finally {
    await handle.close();
  }
}

function refuseExisting(to: string): void {
  // SQLite would apply an earlier database's journal to the backup.
  const existing = [to, `${to}-wal`, `${to}-journal`].find((path) => existsSync(path));
  if (existing) throw conflict('to', `${existing} exists already; give a new name, or remove it`);
}
