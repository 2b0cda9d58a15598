import { randomInt } from 'node:crypto';

// Providers drop a call whose idempotency key they have seen. The salt keeps an id from coming up again
// in another database, or in this one after it is restored from a backup.
const SALT_DIGITS = 8;
export const SMALLEST_SALT = 36 ** (SALT_DIGITS - 1);
const ID = /^([a-z]{3})_([0-9a-z]{8})([1-9a-z][0-9a-z]{0,10})$/;

/** `msg` for a message, `pub` for a publication, `sub` for a subscription, `run` for a run, `key` for a key. */
export type IdKind = 'msg' | 'pub' | 'sub' | 'run' | 'key';

export function newSalt(): number {
  return randomInt(SMALLEST_SALT, SMALLEST_SALT * 36);
}

export type IdFormatter = (id: number) => string;

/** For many ids of one salt, which is the costly part to format. */
export function idFormatter(kind: IdKind, salt: number): IdFormatter {
  if (salt < 0) throw new Error('The id of a delivery must come from PublicIds.');
  const prefix = `${kind}_${salt.toString(36)}`;
  return (id) => prefix + id.toString(36);
}

export function formatId(kind: IdKind, salt: number, id: number): string {
  return idFormatter(kind, salt)(id);
}

export interface ParsedId {
  salt: number;
  id: number;
}

export function parseId(kind: IdKind, text: unknown): ParsedId | undefined {
  const [, given, salt = '', digits = ''] = (typeof text === 'string' && ID.exec(text)) || [];
  const id = Number.parseInt(digits, 36);
  return given === kind && Number.isSafeInteger(id) ? { salt: Number.parseInt(salt, 36), id } : undefined;
}
