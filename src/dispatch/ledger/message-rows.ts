import type { LaneIndex } from '../../rules/lanes.js';
import { type ColumnType, insert, type Sql } from '../../store/sql.js';

/** What a message was sent with, kept for reading it back. A span has all that scheduling needs. */
export interface Envelope {
  provider: string;
  lane: LaneIndex;
  salt: number;
  grp?: string;
  owner?: string;
  cost?: number;
  sendAt?: number;
  ttl?: number;
}

/** Every message stores one, so it leaves out what has its default. */
export function encodeEnvelope({ provider, lane, salt, grp, owner, cost, sendAt, ttl }: Envelope): string {
  return JSON.stringify({
    provider,
    lane,
    salt,
    grp: grp || undefined,
    owner: owner || undefined,
    cost: cost === 1 ? undefined : cost,
    sendAt,
    ttl,
  });
}

export interface MessageRow {
  id: number;
  envelope: string;
  address?: string | null;
  payload?: string;
  extra?: string;
  subscriber?: number;
}

const COLUMNS = [
  ['envelope', 'text'],
  ['address', 'text'],
  ['payload', 'text'],
  ['extra', 'text'],
  ['subscriber', 'int'],
] as const;

/** The messages of a batch agree in most columns, and those are passed to the database once. */
export function insertMessages(rows: readonly MessageRow[], createdAt: Sql | number): Sql {
  const own: Partial<Record<keyof MessageRow, ColumnType>> = { id: 'int' };
  const shared: Record<string, unknown> = { createdAt };
  for (const [column, type] of COLUMNS) {
    const first = rows[0]?.[column];
    if (rows.some((row) => row[column] !== first)) own[column] = type;
    else if (first !== undefined) shared[column] = first;
  }
  return insert('messages', rows, own as Required<typeof own>, shared);
}
