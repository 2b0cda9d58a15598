import type { Client, ClientBase, Connection, CustomTypesConfig, FieldDef, Submittable } from 'pg';

export interface Statement {
  text: string;
  /** Empty for a statement that the server should not keep. */
  name: string;
  values: unknown[];
  /** What its caller will read, if anything. */
  wants?: 'rows' | 'count';
}

export interface Table {
  columns: readonly Column[];
  rows: unknown[][];
  /** The rows that it read or wrote. */
  count: number;
}

interface Column {
  name: string;
  dataTypeID?: number;
}

/** int8, int2, int4, float4, float8 and numeric. The user's own parsers on a shared pool do not apply. */
const NUMERIC_TYPES = new Set<number | undefined>([20, 21, 23, 700, 701, 1700]);
const types = {
  getTypeParser: (oid: number) => (NUMERIC_TYPES.has(oid) ? Number : String),
} as CustomTypesConfig;

/** Runs statements in order, in one round trip. It rejects with the first error. */
export function runTogether(client: ClientBase, statements: readonly Statement[]): Promise<Table[]> {
  // pg refuses any query class but its own on a client that pipelines.
  if ((client as Client).pipeline) return Promise.all(statements.map((each) => runAlone(client, each)));
  return new Promise((resolve, reject) => {
    client.query(new Batch(statements, (error, tables) => (error ? reject(error) : resolve(tables))));
  });
}

async function runAlone(client: ClientBase, statement: Statement): Promise<Table> {
  const { fields, rows, rowCount } = await client.query({ ...statement, rowMode: 'array', types });
  return { columns: fields, rows, count: rowCount ?? 0 };
}

/** For each connection: the statements that the server keeps, and their columns. */
const preparedOn = new WeakMap<Connection, Map<string, readonly Column[]>>();

/**
 * A query in the manner of pg-cursor. pg would have the server describe and answer each statement by itself,
 * which costs both ends more than running a small one does.
 */
class Batch implements Submittable {
  readonly #statements: readonly Statement[];
  readonly #tables: Table[] = [];
  #prepared = new Map<string, readonly Column[]>();
  #answered = 0;

  /** pg wraps `callback` when the client has a `query_timeout`. */
  constructor(
    statements: readonly Statement[],
    public callback: (error: Error | undefined, tables: Table[]) => void,
  ) {
    this.#statements = statements;
  }

  submit(connection: Connection): void {
    this.#prepared = preparedOn.get(connection) ?? this.#prepared;
    preparedOn.set(connection, this.#prepared);
    connection.stream.cork();
    for (const { text, name, values } of this.#statements) {
      const columns = this.#prepared.get(name);
      if (!columns) {
        // The server may have kept it from a batch that then failed.
        if (name) connection.close({ type: 'S', name }, true);
        connection.parse({ name, text, types: [] }, true);
      }
      connection.bind({ statement: name, values: values.map(toParameter) }, true);
      if (!columns) connection.describe({ type: 'P' }, true);
      connection.execute(null, true);
      this.#tables.push({ columns: columns ?? [], rows: [], count: 0 });
    }
    connection.sync();
    connection.stream.uncork();
  }

  handleRowDescription({ fields }: { fields: FieldDef[] }): void {
    this.#table.columns = fields;
  }

  handleDataRow({ fields }: { fields: unknown[] }): void {
    const { columns, rows } = this.#table;
    for (let index = 0; index < fields.length; index++) {
      if (fields[index] !== null && NUMERIC_TYPES.has((columns[index] as Column).dataTypeID))
        fields[index] = Number(fields[index]);
    }
    rows.push(fields);
  }

  handleCommandComplete({ text }: { text: string }): void {
    this.#table.count = Number(text.slice(text.lastIndexOf(' ') + 1)) || 0;
    const { name } = this.#statements[this.#answered] as Statement;
    if (name) this.#prepared.set(name, this.#table.columns);
    this.#answered++;
  }

  handleError(error: Error): void {
    // The error may be that the server has lost a statement, or that its columns have changed.
    this.#prepared.clear();
    this.callback(error, []);
  }

  handleReadyForQuery(): void {
    this.callback(undefined, this.#tables);
  }

  get #table(): Table {
    return this.#tables[this.#answered] as Table;
  }
}

function toParameter(value: unknown): Buffer | string | null {
  return value === null || Buffer.isBuffer(value) ? value : String(value);
}
