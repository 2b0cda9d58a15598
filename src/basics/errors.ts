export type ErrorCode =
  | 'invalid'
  | 'too_large'
  | 'not_found'
  | 'conflict'
  | 'closed'
  | 'storage_full'
  | 'storage_unavailable'
  | 'incompatible_database'
  | 'not_sent'
  | 'run_failed'
  | 'timeout';

/**
 * Every error Gatun raises. Branch on `code`; the message is for people.
 *
 * @example
 * if (error instanceof GatunError && error.code === 'conflict') return reply(409);
 */
export class GatunError extends Error {
  override readonly name: string = 'GatunError';
  readonly code: ErrorCode;
  /** The input at fault, as a path such as `messages[3].lane`. */
  readonly field: string | undefined;

  constructor(code: ErrorCode, message: string, options: { field?: string; cause?: unknown } = {}) {
    super(message, 'cause' in options ? { cause: options.cause } : undefined);
    this.code = code;
    this.field = options.field;
  }
}

function atField(code: ErrorCode, field: string, problem: string): GatunError {
  return new GatunError(code, `${field}: ${problem}`, { field });
}

export function invalid(field: string, problem: string): GatunError {
  return atField('invalid', field, problem);
}

export function tooLarge(field: string, problem: string): GatunError {
  return atField('too_large', field, problem);
}

export function conflict(field: string, problem: string): GatunError {
  return atField('conflict', field, problem);
}

/** The name may be anything that a caller passed, so no more of it is quoted than a real one can have. */
export function notFound(kind: string, name: unknown): GatunError {
  return new GatunError('not_found', `There is no ${kind} ${JSON.stringify(String(name).slice(0, 256))}.`);
}

export function found<T>(value: T | undefined, kind: string, name: string): T {
  if (value === undefined) throw notFound(kind, name);
  return value;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Unwraps a value that the surrounding code has made sure of. */
export function must<T>(value: T | null | undefined): T {
  if (value === undefined || value === null) throw new Error('Gatun broke one of its own invariants.');
  return value;
}
