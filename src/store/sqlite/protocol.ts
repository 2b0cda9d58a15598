import { type ErrorCode, GatunError, messageOf } from '../../basics/errors.js';
import type { Keys } from '../../basics/keyring.js';
import type { Committed } from '../store.js';

export interface Opening {
  path: string;
  /** Marks this store's lines, so that it can ignore them. */
  sender: string;
  keys: Keys;
}

/** The thread answers an `Opening`, and then each request in order. After 'close' it takes another `Opening`. */
export type Request = [operation: string, input: unknown, now: number | undefined] | 'close';
export type Answer = Committed<unknown> | { error: PlainError };

interface PlainError {
  message: string;
  stack?: string;
  code?: ErrorCode;
  field?: string;
}

export function flattenError(error: unknown): PlainError {
  if (error instanceof GatunError) return { message: error.message, code: error.code, field: error.field };
  return { message: messageOf(error), stack: error instanceof Error ? error.stack : undefined };
}

export function reviveError({ message, stack, code, field }: PlainError): Error {
  return code ? new GatunError(code, message, { field }) : Object.assign(new Error(message), { stack });
}
