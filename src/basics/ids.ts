import { randomInt } from 'node:crypto';
import { must } from './errors.js';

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

/** Takes an id in either spelling. */
export function parseId(kind: IdKind, text: unknown): ParsedId | undefined {
  if (typeof text !== 'string') return undefined;
  const [, given, salt = '', digits = ''] = ID.exec(text) ?? ID.exec(fromUuid(text)) ?? [];
  const id = Number.parseInt(digits, 36);
  return given === kind && Number.isSafeInteger(id) ? { salt: Number.parseInt(salt, 36), id } : undefined;
}

const OPAQUE = /^[a-z]{3}_[\da-f]{32}$/;

/** Only `PublicIds` can make or read one. */
export function isOpaque(text: unknown): text is string {
  return typeof text === 'string' && OPAQUE.test(text);
}

// Clients of SNS and SQS parse ids as UUIDs, so those of messages and publications have a second spelling:
// the salt, a digit for the kind, the marks of version 4, and the number. An opaque id only gains dashes.
const UUID = /^([\da-f]{8})-([\da-f]{3})([01])-4000-80([\da-f]{2})-([\da-f]{12})$/i;
const UUID_KINDS = ['msg', 'pub'] as const;

export function toUuid(publicId: string): string {
  if (OPAQUE.test(publicId)) return publicId.replace(/^msg_(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  const kind = publicId.startsWith('pub') ? 'pub' : 'msg';
  const { salt, id } = must(parseId(kind, publicId));
  const front = salt.toString(16).padStart(11, '0') + UUID_KINDS.indexOf(kind);
  const back = id.toString(16).padStart(14, '0');
  return `${front.slice(0, 8)}-${front.slice(8)}-4000-80${back.slice(0, 2)}-${back.slice(2)}`;
}

/** The usual spelling of an id. Any other text stays as it is. */
export function fromUuid(text: string): string {
  const [, saltHigh, saltLow, digit, idHigh, idLow] = UUID.exec(text) ?? [];
  const kind = UUID_KINDS[Number(digit)];
  return kind ? formatId(kind, Number(`0x${saltHigh}${saltLow}`), Number(`0x${idHigh}${idLow}`)) : text;
}

/** As `fromUuid`, for the id of a message that is opaque. */
export function opaqueOfUuid(text: unknown): unknown {
  const isUuid = typeof text === 'string' && /^[\da-f-]{36}$/i.test(text);
  return isUuid ? `msg_${text.replaceAll('-', '').toLowerCase()}` : text;
}
