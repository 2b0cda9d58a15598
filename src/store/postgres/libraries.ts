import type { ClientBase } from 'pg';

// Each library is known by the shape of its transactions, which its pools and root clients do not have.

/** All that Gatun needs of a library: to run one statement, whose values are `$1`, `$2` and so on, and get its rows. */
export type RunQuery = (text: string, values: unknown[]) => PromiseLike<readonly object[]>;

// biome-ignore lint/suspicious/noExplicitAny: Gatun depends on none of these libraries, so it has none of their types
type Foreign = any;

const has = (given: Foreign, ...methods: string[]) =>
  methods.every((name) => typeof given?.[name] === 'function');

/** A `pg` client is used as it is, since it can take several statements at once. */
export function recognise(given: Foreign): ClientBase | RunQuery | undefined {
  if (has(given, '$queryRawUnsafe'))
    return has(given, '$connect') ? undefined : (text, values) => given.$queryRawUnsafe(text, ...values);
  if (has(given, 'query') && has(given.connection, 'parse', 'bind')) return given;
  // Drizzle's session is on a pg client or in a transaction of postgres.js.
  if (has(given, 'rollback', 'execute')) return recognise(given.session?.client);
  if (has(given, 'savepoint', 'unsafe')) return (text, values) => given.unsafe(text, values);
  if (given?.isTransaction !== true) return undefined;
  if (has(given, 'executeQuery', 'withoutPlugins')) return kysely(given);
  return has(given, 'raw') ? knex(given) : undefined;
}

function kysely(transaction: Foreign): RunQuery {
  return async (sql, parameters) => {
    const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
    // A plugin may rewrite rows.
    const { rows } = await transaction
      .withoutPlugins()
      .executeQuery({ sql, parameters, query, queryId: { queryId: 'gatun' } });
    return rows;
  };
}

function knex(transaction: Foreign): RunQuery {
  return async (text, values) => {
    const bindings: unknown[] = [];
    const sql = text.replace(/\$(\d+)/g, (_, position) => {
      bindings.push(values[position - 1]);
      return '?';
    });
    return (await transaction.raw(sql, bindings)).rows;
  };
}
