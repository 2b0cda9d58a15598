import { must } from '../../basics/errors.js';
import type { Keyring } from '../../basics/keyring.js';
import type { LaneIndex } from '../../rules/lanes.js';
import { among, type ColumnType, type Field, insert, raw, type Sql, sql, update } from '../../store/sql.js';
import type { Db } from '../../store/store.js';
import { type Contents, type Loaded, loadedAt } from '../contents.js';
import type { Tx } from '../operation.js';
import { treatExtra } from '../sealing.js';
import { isInternal, publicationOf } from '../source.js';
import { idsOf, type Span } from '../span.js';

/** What a message was sent with. Scheduling reads its span instead. */
export interface MessageRow {
  id: number;
  salt: number;
  provider: string;
  lane: LaneIndex;
  grp: string;
  cost: number;
  sendAt?: number | null;
  ttl?: number | null;
  runId?: string | null;
  publicationId?: string | null;
  cohort?: number | null;
  subscriber?: number | null;
  address?: string | null;
  spelling?: string | null;
  replaceKey?: string | null;
  extra?: string | null;
  payload?: string | null;
}

type ColumnSet = [
  columns: Partial<Record<keyof MessageRow, ColumnType>>,
  agree: (a: MessageRow, b: MessageRow) => boolean,
];

/** Columns that tend to vary together. Each mix of them is a variant of the statement, so there are few. */
const COLUMN_SETS: readonly ColumnSet[] = [
  [
    { salt: 'int', provider: 'text', lane: 'int', cost: 'int' },
    (a, b) => a.salt === b.salt && a.provider === b.provider && a.lane === b.lane && a.cost === b.cost,
  ],
  [{ grp: 'text' }, (a, b) => a.grp === b.grp],
  [{ sendAt: 'real', ttl: 'real' }, (a, b) => a.sendAt === b.sendAt && a.ttl === b.ttl],
  [
    { runId: 'text', publicationId: 'text', cohort: 'int' },
    (a, b) => a.runId === b.runId && a.publicationId === b.publicationId && a.cohort === b.cohort,
  ],
  [
    { subscriber: 'int', address: 'text', spelling: 'text' },
    (a, b) => a.subscriber === b.subscriber && a.address === b.address && a.spelling === b.spelling,
  ],
  [{ replaceKey: 'text', extra: 'text' }, (a, b) => a.replaceKey === b.replaceKey && a.extra === b.extra],
  [{ payload: 'text' }, (a, b) => a.payload === b.payload],
];

/** The messages of a batch agree in most columns, and those are passed to the database once. */
export function insertMessages(db: Db, plain: readonly MessageRow[], createdAt: Sql | number): void {
  const rows = db.keyring.seals ? plain.map((row) => sealed(row, db.keyring)) : plain;
  const [first] = rows;
  if (!first) return;
  const own = { id: 'int' } as Record<keyof MessageRow, ColumnType>;
  const shared: Record<string, unknown> = { createdAt };
  for (const [set, agree] of COLUMN_SETS) {
    const columns = Object.keys(set) as (keyof MessageRow)[];
    if (!rows.every((row) => agree(row, first))) Object.assign(own, set);
    else if (columns.some((column) => first[column] !== undefined))
      for (const column of columns) shared[column] = first[column];
  }
  db.write(insert('messages', rows, own, shared));
}

/** Gatun's own messages hold nothing of a user's. */
function sealed(row: MessageRow, keyring: Keyring): MessageRow {
  if (isInternal(row.provider)) return row;
  return { ...row, payload: keyring.seal(row.payload), extra: treatExtra(row.extra, keyring, 'seal') };
}

export function changeTimes(db: Db, rows: readonly Pick<MessageRow, 'id' | 'sendAt' | 'ttl'>[]): void {
  if (rows.length > 0) db.write(update('messages', rows, { id: 'int' }, { sendAt: 'real', ttl: 'real' }));
}

/** Stores what a worker found when it checked a message that a default step brought to its provider. */
export function changeStep(
  db: Db,
  id: number,
  { grp, cost, key }: { grp: string; cost: number; key?: string },
): void {
  const given = sql`COALESCE(spelling, address)`;
  db.write(sql`
    UPDATE gatun.messages SET grp = ${grp}, cost = ${cost}, address = ${key}, spelling = NULLIF(${given}, ${key})
    WHERE id = ${id}`);
}

type ContentRow = [
  id: number,
  address: string | null,
  payload: string | null,
  extra: string | null,
  spelling: string | null,
  subscriber: number | null,
];

export async function readContents(
  tx: Tx,
  spans: readonly Pick<Span, 'lastId' | 'count' | 'provider' | 'owner'>[],
): Promise<Contents> {
  const contents: Contents = {
    addresses: [],
    payloads: [],
    extras: [],
    spellings: {},
    subscribers: [],
    publications: {},
    skips: {},
  };
  const ids = idsOf(spans);
  if (ids.length === 0) return contents;
  const rows = await tx.db.tuples<ContentRow>(sql`
    SELECT id, address, payload, extra, spelling, subscriber FROM gatun.messages WHERE id ${among(ids)}`);
  const byId = new Map<number, ContentRow>();
  for (const row of rows) byId.set(row[0], row);
  const anyPublished = spans.some(({ owner }) => publicationOf(owner));
  for (let position = 0; position < ids.length; position++) {
    const row = must(byId.get(ids[position] as number));
    contents.addresses.push(row[1]);
    contents.payloads.push(row[2]);
    contents.extras.push(row[3]);
    if (row[4] !== null) contents.spellings[position] = row[4];
    if (anyPublished) contents.subscribers.push(row[5]);
  }
  if (anyPublished) await tx.seams.supplier.complete(tx, spans, contents);
  return contents;
}

/** For spans of one message each. */
export async function loadMessages(tx: Tx, spans: readonly Span[]): Promise<Loaded[]> {
  const contents = await readContents(tx, spans);
  return spans.map((span, position) => loadedAt(contents, position, span));
}

/** The row of a table of spans that covers a message, if one does. */
export function covering(table: 'inbox' | 'waiting' | 'outcomes', id: Field | Sql): Sql {
  return sql`
    SELECT * FROM (SELECT * FROM ${raw(`gatun.${table}`)} WHERE last_id >= ${id} ORDER BY last_id LIMIT 1) AS next
    WHERE last_id - count < ${id}`;
}

/** The comparison keys of those of these messages that have an address. */
export async function readAddresses(
  db: Db,
  spans: readonly Pick<Span, 'lastId' | 'count'>[],
): Promise<Map<number, string>> {
  if (spans.length === 0) return new Map();
  return new Map(
    await db.tuples<[number, string]>(
      sql`SELECT id, address FROM gatun.messages WHERE id ${among(idsOf(spans))} AND address IS NOT NULL`,
    ),
  );
}

/** By id: when these messages were first due. */
export async function readDueTimes(db: Db, spans: readonly Span[]): Promise<Map<number, number>> {
  if (spans.length === 0) return new Map();
  return new Map(
    await db.tuples<[number, number]>(
      sql`SELECT id, COALESCE(send_at, created_at) FROM gatun.messages WHERE id ${among(idsOf(spans))}`,
    ),
  );
}
