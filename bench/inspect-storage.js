// Looks at a database from outside, as an unrelated program would.
import { statSync } from 'node:fs';
import Database from 'better-sqlite3';
import pg from 'pg';
import { query } from '../test/support/postgres.js';

const isPostgres = (place) => place.startsWith('postgres://');

export async function bytesUsed(place) {
  if (isPostgres(place)) {
    const [{ bytes }] = await query(place, 'SELECT pg_database_size(current_database()) AS bytes');
    return Number(bytes);
  }
  const database = new Database(place, { readonly: true });
  const read = (name) => database.pragma(name, { simple: true });
  const bytes = (read('page_count') - read('freelist_count')) * read('page_size');
  database.close();
  return bytes;
}

/** Bytes by name: what is on disk, and then each table with its indexes. */
export async function sizes(place) {
  const byName = (rows) =>
    Object.fromEntries(rows.map(({ name, bytes }) => [`Table ${name}`, Number(bytes)]));
  if (isPostgres(place)) {
    const tables = await query(
      place,
      'SELECT relname AS name, pg_total_relation_size(relid) AS bytes FROM pg_stat_user_tables ORDER BY 1',
    );
    return { Database: await bytesUsed(place), ...byName(tables) };
  }
  const database = new Database(place, { readonly: true });
  const tables = database
    .prepare(
      'SELECT tbl_name AS name, sum(pgsize) AS bytes FROM dbstat JOIN sqlite_schema USING (name) GROUP BY 1',
    )
    .all();
  database.close();
  return { File: statSync(place).size, WAL: statSync(`${place}-wal`).size, ...byName(tables) };
}

/** Holds a snapshot, which stops vacuums and checkpoints. Resolves to the function that ends it. */
export async function openTransaction(place) {
  if (isPostgres(place)) {
    const client = new pg.Client(place);
    await client.connect();
    await client.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()');
    return () => client.end();
  }
  const database = new Database(place, { readonly: true });
  database.exec('BEGIN; SELECT count(*) FROM sqlite_schema');
  return () => database.close();
}
