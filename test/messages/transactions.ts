import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
import type { Gatun } from 'gatun';
import type { Knex } from 'knex';
import type { Kysely } from 'kysely';
import type { Pool } from 'pg';
import type { Sql } from 'postgres';

declare const gatun: Gatun;
declare const pool: Pool;
declare const drizzle: NodePgDatabase;
declare const kysely: Kysely<object>;
declare const knex: Knex;
declare const sql: Sql;

await gatun.send('api', {}, { transaction: await pool.connect() });
await drizzle.transaction((transaction) => gatun.cancel('id', { transaction }));
await kysely
  .transaction()
  .execute((transaction) => gatun.subscribe('news', { provider: 'api' }, { transaction }));
await knex.transaction((transaction) => gatun.unsubscribe('news', 'id', { transaction, optOut: true }));
await sql.begin((transaction) => gatun.signal('paid', 1, { transaction }));

// @ts-expect-error
await gatun.send('api', {}, { transaction: pool });
// @ts-expect-error
await gatun.send('api', {}, { transaction: drizzle });
// @ts-expect-error
await gatun.send('api', {}, { transaction: kysely });
// @ts-expect-error
await gatun.send('api', {}, { transaction: knex });
// @ts-expect-error
await gatun.send('api', {}, { transaction: sql });
// @ts-expect-error
await gatun.send('api', {}, { transaction: { query: (text: string) => text } });
