import { groupBy } from '../basics/collections.js';
import { GatunError, must } from '../basics/errors.js';
import { addIdKey, removeIdKey } from './id-key.js';
import { type ColumnType, insert, raw, sql } from './sql.js';
import type { SqliteConnection } from './sqlite/connection.js';
import type { Db } from './store.js';

/** A SQLite file, and the transaction that keeps it still. */
export interface Source {
  connection: SqliteConnection;
  db: Db;
}

interface Column {
  tableName: string;
  name: string;
  type: string;
  sequence: string | null;
}

const COLUMN_TYPES: Record<string, ColumnType> = {
  bigint: 'int',
  integer: 'int',
  'double precision': 'real',
  text: 'text',
};

/** A statement is sent when it has this many rows or characters, which bounds the memory in use. */
const BATCH = { rows: 5000, characters: 2 ** 22 };

/**
 * Copies every table into a PostgreSQL schema of the same format, and returns how many rows each had.
 * Tables and columns come from the catalogs, so a migration that adds one needs no change here.
 */
export async function copyTables(
  source: Source,
  target: Db,
  schema: string,
): Promise<Record<string, number>> {
  const tables = await sharedTables(source.db, target, schema);
  const names = [...tables.keys()];
  await target.script(`
    SET LOCAL idle_in_transaction_session_timeout = 0;
    LOCK TABLE ${names.map((name) => `gatun.${name}`).join(', ')} IN EXCLUSIVE MODE`);
  // A process that has only opened the target holds its key. That can stay, unless the source has ids under its own.
  const keptKey = (await hasOpaqueIds(source.db)) ? undefined : await removeIdKey(target);
  for (const name of names) {
    if (await target.one(raw(`SELECT 1 FROM gatun.${name} LIMIT 1`))) {
      const problem = `schema ${schema} is not empty, since ${name} has rows; drop it, or name a new schema`;
      throw new GatunError('conflict', `to: ${problem}`, { field: 'to' });
    }
  }

  const rows: Record<string, number> = {};
  for (const [name, columns] of tables) {
    rows[name] = await copyRows(source.connection, target, name, columns);
    for (const { sequence } of columns) {
      if (sequence) await restartSequence(target, sequence, (await lastSerial(source.db, name)) + 1);
    }
  }
  if (keptKey) {
    await removeIdKey(target);
    addIdKey(target, keptKey);
  }
  await restartSequence(target, `"${schema}".message_ids`, await source.db.reserveIds(0));
  return rows;
}

async function hasOpaqueIds(db: Db): Promise<boolean> {
  const owned = sql`SELECT 1 FROM gatun.subscriptions WHERE owner <> '' UNION ALL SELECT 1 FROM gatun.messages WHERE salt < 0`;
  return (await db.one(sql`${owned} LIMIT 1`)) !== undefined;
}

/** A table that only one side has is not Gatun's: a backup tool may keep its own in the file, for one. */
async function sharedTables(source: Db, target: Db, schema: string): Promise<Map<string, Column[]>> {
  const inFile = await source.tuples<[string]>(sql`SELECT name FROM sqlite_schema WHERE type = 'table'`);
  const wanted = new Set(inFile.flat().filter((name) => name !== 'migrations'));
  const columns = await target.all<Column>(sql`
    SELECT relname AS table_name, attname AS name, format_type(atttypid, NULL) AS type,
      pg_get_serial_sequence(attrelid::regclass::text, attname) AS sequence
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = ${`"${schema}"`}::text::regnamespace AND relkind = 'r'
      AND attnum > 0 AND NOT attisdropped AND attgenerated = ''`);
  return groupBy(
    columns.filter(({ tableName }) => wanted.has(tableName)),
    ({ tableName }) => tableName,
  );
}

async function copyRows(source: SqliteConnection, target: Db, table: string, columns: Column[]) {
  const types = Object.fromEntries(columns.map(({ name, type }) => [name, must(COLUMN_TYPES[type])]));
  const { statement } = source.prepare(`SELECT ${Object.keys(types).join(', ')} FROM gatun.${table}`);
  let count = 0;
  let characters = 0;
  const batch: Record<string, unknown>[] = [];
  const flush = async () => {
    count += batch.length;
    characters = 0;
    await target.tuples(insert(table, batch.splice(0), types));
  };
  for (const values of statement.iterate()) {
    batch.push(Object.fromEntries(columns.map(({ name }, index) => [name, values[index]])));
    for (const value of values) if (typeof value === 'string') characters += value.length;
    if (batch.length >= BATCH.rows || characters >= BATCH.characters) await flush();
  }
  if (batch.length > 0) await flush();
  return count;
}

/** SQLite remembers the highest id that it gave, even if that row is gone. */
async function lastSerial(source: Db, table: string): Promise<number> {
  const row = await source.one<{ seq: number }>(sql`SELECT seq FROM sqlite_sequence WHERE name = ${table}`);
  return row?.seq ?? 0;
}

function restartSequence(target: Db, sequence: string, next: number): Promise<unknown> {
  return target.one(sql`SELECT setval(${sequence}::text::regclass, ${next}, false)`);
}
