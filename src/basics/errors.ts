import { oncePerProcess } from './once-per-process.js';

export type ErrorCode =
  | 'invalid'
  | 'too_large'
  | 'not_found'
  | 'conflict'
  | 'closed'
  | 'storage_full'
  | 'storage_unavailable'
  | 'incompatible_database'
  | 'sealed'
  | 'not_sent'
  | 'run_failed'
  | 'timeout';

/**
 * Every error Gatun raises. Branch on `code`; the message is for people.
 *
 * @example
 * if (error instanceof GatunError && error.code === 'conflict') return reply(409);
 */
@oncePerProcess('GatunError')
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

const MAX_CAUSES = 4;
const TELLING = /^(name|type|code|error|reason|status|statusCode|statusText)$/;

/** What was thrown, in words, followed by its causes: "fetch failed" alone tells nobody anything. */
export function messageOf(error: unknown): string {
  let text = describe(error);
  let cause = causeOf(error);
  for (let depth = 0; cause !== undefined && depth < MAX_CAUSES; depth++, cause = causeOf(cause)) {
    const reason = describe(cause);
    if (!text.includes(reason)) text += `: ${reason}`;
  }
  return text;
}

function causeOf(error: unknown): unknown {
  return error instanceof AggregateError ? error.errors[0] : error instanceof Error ? error.cause : undefined;
}

function describe(thrown: unknown): string {
  if (typeof thrown === 'string' && thrown) return thrown;
  const { message, name, code } = Object(thrown);
  if (typeof message === 'string' && message) return message;
  if (thrown instanceof Error) return code === undefined ? name : `${name} ${code}`;
  if (typeof thrown !== 'object' || thrown === null) return String(thrown) || 'an empty text';
  // A thrown response or request holds payloads and credentials, so most of its values are left out.
  const fields = Object.entries(thrown)
    .slice(0, 10)
    .map(([key, value]) => (TELLING.test(key) && Object(value) !== value ? `${key}: ${String(value)}` : key));
  return `{ ${fields.join(', ')} }`;
}

/** Unwraps a value that the surrounding code has made sure of. */
export function must<T>(value: T | null | undefined): T {
  if (value === undefined || value === null) throw new Error('Gatun broke one of its own invariants.');
  return value;
}
