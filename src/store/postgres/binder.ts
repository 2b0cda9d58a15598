import { must } from '../../basics/errors.js';
import {
  type Binder,
  type ColumnType,
  type Field,
  Inserted,
  Joined,
  type List,
  type Rows,
  render,
  snakeCase,
} from '../sql.js';

const TYPES = {
  int: { name: 'int8', oid: 20 },
  real: { name: 'float8', oid: 701 },
  text: { name: 'text', oid: 25 },
} as const;

export class PostgresBinder implements Binder {
  readonly dialect = 'postgres';
  readonly parameters: unknown[] = [];
  #scalars: ((key: string) => string) | undefined;

  value(value: unknown): string {
    return `$${this.parameters.push(value)}`;
  }

  list({ items, type }: List): string {
    return `${this.value(binaryArray(items, type))}::${TYPES[type].name}[]`;
  }

  rows(rows: Rows): string {
    const { items, columns, query } = rows;
    if (items.length === 1 && !(rows instanceof Joined)) return this.#single(rows);
    const arrays = Object.entries(columns).map(([key, type]) =>
      this.list({ items: (items as Record<string, unknown>[]).map((item) => item[key]), type }),
    );
    const table = `unnest(${arrays.join(', ')}) AS item (${Object.keys(columns).map(snakeCase).join(', ')})`;
    if (rows instanceof Joined) return `FROM ${table} ${render(query, this)}`;
    if (rows instanceof Inserted) return `SELECT ${render(query, this)} FROM ${table}`;
    // OFFSET keeps the planner from turning one lookup for each item into a scan.
    return `SELECT found.* FROM ${table}, LATERAL (${render(query, this)} OFFSET 0) AS found`;
  }

  field({ key }: Field): string {
    return this.#scalars?.(key) ?? `item.${snakeCase(key)}`;
  }

  /** Most statements at low traffic are for one row, and unpacking arrays would be most of their cost. */
  #single(rows: Rows): string {
    const item = rows.items[0] as Record<string, unknown>;
    const bound: Record<string, string> = {};
    this.#scalars = (key) => {
      bound[key] ??= `${this.value(item[key] ?? null)}::${TYPES[must(rows.columns[key])].name}`;
      return bound[key];
    };
    const text = render(rows.query, this);
    this.#scalars = undefined;
    return rows instanceof Inserted ? `VALUES (${text})` : text;
  }
}

/** For the libraries that would take a buffer for `bytea`, and that each write arrays in their own way. */
export class TextArrayBinder extends PostgresBinder {
  override list({ items, type }: List): string {
    const elements = items.map((item) =>
      typeof item === 'string' ? `"${item.replace(/["\\]/g, '\\$&')}"` : (item ?? 'NULL'),
    );
    return `${this.value(`{${elements.join()}}`)}::text::${TYPES[type].name}[]`;
  }
}

/** An array in PostgreSQL's binary format. In the text format, both ends would escape every quote of a payload. */
function binaryArray(items: readonly unknown[], type: ColumnType): Buffer {
  // The lists are of several kinds, so an iterator would allocate for each item.
  let size = 20 + items.length * 4;
  for (let index = 0; index < items.length; index++) {
    const item = items[index];
    if (item !== null && item !== undefined) size += type === 'text' ? Buffer.byteLength(item as string) : 8;
  }
  const buffer = Buffer.allocUnsafe(size);
  let offset = 0;
  // Dimensions, a flag that the server works out again, element type, length, lower bound.
  for (const word of [1, 0, TYPES[type].oid, items.length, 1]) offset = buffer.writeInt32BE(word, offset);
  for (let index = 0; index < items.length; index++) {
    const item = items[index];
    let length = -1;
    if (typeof item === 'string') length = buffer.write(item, offset + 4);
    else if (typeof item === 'number') length = writeNumber(buffer, item, type, offset + 4);
    offset = buffer.writeInt32BE(length, offset) + Math.max(0, length);
  }
  return buffer;
}

function writeNumber(buffer: Buffer, value: number, type: ColumnType, offset: number): number {
  if (type === 'real') buffer.writeDoubleBE(value, offset);
  else buffer.writeUInt32BE(value >>> 0, buffer.writeInt32BE(Math.floor(value / 2 ** 32), offset));
  return 8;
}
