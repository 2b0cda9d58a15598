import { type Binder, type Field, Inserted, type List, type Rows, render } from '../sql.js';

const ONCE = [{}];

export class SqliteBinder implements Binder {
  readonly dialect = 'sqlite';
  /** The statement runs for these items, `width` at a time. */
  items: readonly object[] = ONCE;
  width = 1;
  readonly #insertWidth: number;
  readonly #parameters: unknown[] = [];
  readonly #fields: { parameter: number; key: string; row: number }[] = [];
  #wideKeys: string[] | undefined;

  /** An insert of that many items or more is written for `insertWidth` rows, which halves the cost of each. */
  constructor(insertWidth: number) {
    this.#insertWidth = insertWidth;
  }

  /** The parameters for the items from `first` on. */
  parametersAt(first: number): unknown[] {
    const items = this.items as Record<string, unknown>[];
    for (const { parameter, key, row } of this.#fields)
      this.#parameters[parameter] = items[first + row]?.[key] ?? null;
    return this.#parameters;
  }

  value(value: unknown): string {
    this.#parameters.push(value);
    return '?';
  }

  list({ items }: List): string {
    return this.value(JSON.stringify(items));
  }

  rows(rows: Rows): string {
    this.items = rows.items;
    if (!(rows instanceof Inserted)) return render(rows.query, this);
    if (this.#insertWidth === 1 || rows.items.length < this.#insertWidth)
      return `VALUES (${render(rows.query, this)})`;
    // The values that the rows share are bound once.
    this.width = this.#insertWidth;
    const keys = Object.keys(rows.columns);
    this.#wideKeys = keys;
    const select = render(rows.query, this);
    const lists = Array.from(
      { length: this.width },
      (_, row) => `(${keys.map((key) => this.#bind(key, row))})`,
    );
    // Without a WHERE, SQLite would take an ON CONFLICT that follows for part of a join.
    return `SELECT ${select} FROM (VALUES ${lists}) WHERE TRUE`;
  }

  field({ key }: Field): string {
    return this.#wideKeys ? `column${this.#wideKeys.indexOf(key) + 1}` : this.#bind(key, 0);
  }

  #bind(key: string, row: number): string {
    this.#fields.push({ parameter: this.#parameters.length, key, row });
    return this.value(null);
  }
}
