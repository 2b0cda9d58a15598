import { drizzle as onPg } from 'drizzle-orm/node-postgres';
import { drizzle as onPostgresJs } from 'drizzle-orm/postgres-js';
import knex from 'knex';
import { CamelCasePlugin, Kysely, ParseJSONResultsPlugin, PostgresDialect, sql } from 'kysely';
import postgresJs from 'postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { describeWith, postgresUrl } from '../support/components.js';
import { lendingTests, nestWith, working } from './lending.js';
import { ownPool } from './support.js';

// Each has one connection, so anything that Gatun asked of a root client inside a transaction would hang.
const LIBRARIES = {
  pg() {
    const root = ownPool({ max: 1 });
    async function transact(work) {
      const client = await root.connect();
      await client.query('BEGIN');
      try {
        await work(client);
        await client.query('COMMIT');
      } catch (error) {
        await client.query('ROLLBACK');
        throw error;
      } finally {
        client.release();
      }
    }
    return { root, transact, nest: nestWith((client, text) => client.query(text)) };
  },
  'Drizzle on pg': () => nesting(onPg(ownPool({ max: 1 }))),
  'Drizzle on postgres.js': () => nesting(onPostgresJs(openPostgresJs())),
  'postgres.js'() {
    const root = openPostgresJs({ transform: postgresJs.camel });
    return { root, transact: (work) => root.begin(work), nest: (outer, work) => outer.savepoint(work) };
  },
  Kysely() {
    const plugins = [new CamelCasePlugin(), new ParseJSONResultsPlugin()];
    const root = new Kysely({ dialect: new PostgresDialect({ pool: ownPool({ max: 1 }) }), plugins });
    const nest = nestWith((outer, text) => sql.raw(text).execute(outer));
    return { root, transact: (work) => root.transaction().execute(work), nest };
  },
  Knex: () => nesting(openKnex({ client: 'pg', connection: postgresUrl })),
};

function nesting(root) {
  const nest = (outer, work) => outer.transaction(work);
  return { root, transact: (work) => nest(root, work), nest };
}

function openPostgresJs(options) {
  const root = postgresJs(postgresUrl, { max: 1, ...options });
  onTestFinished(() => root.end());
  return root;
}

function openKnex(options) {
  const root = knex({ pool: { min: 0, max: 1 }, useNullAsDefault: true, ...options });
  onTestFinished(() => root.destroy());
  return root;
}

describeWith('postgres', 'a transaction', () => {
  for (const [name, connect] of Object.entries(LIBRARIES))
    describe(`of ${name}`, () => lendingTests(connect));

  test('of anything else, or on another kind of database, is refused by every method', async () => {
    const { gatun } = await working({ worker: false });
    const { id } = await gatun.send('api', {});
    await gatun.createTopic('news');
    const pool = ownPool();
    const other = await openKnex({
      client: 'better-sqlite3',
      connection: { filename: ':memory:' },
    }).transaction();
    for (const transaction of [{ query: (text, values) => pool.query(text, values) }, other, null, 'tx']) {
      const results = await Promise.allSettled([
        gatun.send('api', {}, { transaction }),
        gatun.publish('news', {}, { transaction }),
        gatun.startRun('waiter', 'k', { transaction }),
        gatun.signal('k', 1, { transaction }),
        gatun.cancel(id, { transaction }),
        gatun.cancel({ group: 'acme' }, { transaction }),
        gatun.subscribe('news', { provider: 'api' }, { transaction }),
        gatun.unsubscribe('news', { provider: 'api' }, { transaction }),
      ]);
      for (const { reason } of results)
        expect(reason).toMatchObject({ code: 'invalid', field: 'transaction' });
    }
    await other.rollback();
  });
});
