import type { ClientBase } from 'pg';
import { runTogether, type Statement, type Table } from './batch.js';
import { PostgresBinder, TextArrayBinder } from './binder.js';
import type { RunQuery } from './libraries.js';

/** How a session reaches the server. */
export interface Channel {
  /** Missing where a library keeps its connection to itself. */
  readonly client?: ClientBase;
  binder(): PostgresBinder;
  /** Runs statements in order, and rejects with the first error. */
  run(statements: readonly Statement[]): Promise<Table[]>;
  /** Runs texts that have no values and no answers. */
  script(...texts: string[]): Promise<unknown>;
}

export function clientChannel(client: ClientBase): Channel {
  return {
    client,
    binder: () => new PostgresBinder(),
    run: (statements) => runTogether(client, statements),
    script: (...texts) => client.query(texts.join('; ')),
  };
}

export function libraryChannel(query: RunQuery): Channel {
  return {
    binder: () => new TextArrayBinder(),
    async run(statements) {
      const tables: Table[] = [];
      for (const statement of statements) tables.push(await runThrough(query, statement));
      return tables;
    },
    async script(...texts) {
      for (const text of texts) await query(text, []);
    },
  };
}

/** Rows come back as JSON text, which no library's type parsers or renaming of columns can change. */
async function runThrough(query: RunQuery, { text, values, wants }: Statement): Promise<Table> {
  if (!wants) {
    await query(text, values);
    return { columns: [], rows: [], count: 0 };
  }
  const answered = await query(
    `WITH answer AS (${text}${wants === 'count' ? ' RETURNING 1' : ''})
    SELECT (SELECT json_agg(json_build_array(key, value)) FROM json_each(row_to_json(answer)))::text AS fields FROM answer`,
    values,
  );
  const rows = Array.from(answered, (row): [name: string, value: unknown][] =>
    JSON.parse(Object.values(row)[0]),
  );
  return {
    columns: (rows[0] ?? []).map(([name]) => ({ name })),
    rows: rows.map((fields) => fields.map(([, value]) => value)),
    count: rows.length,
  };
}
