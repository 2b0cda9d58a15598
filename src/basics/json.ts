import { invalid, messageOf, tooLarge } from './errors.js';

const MAX_DEPTH = 100;

/** JSON text for a value that must come back as it went in. Undefined stays undefined. */
export function toJson(value: unknown, field: string, maxBytes: number): string | undefined {
  const problem = findProblem(value, 0);
  if (problem) throw invalid(field, problem);
  let json: string | undefined;
  try {
    json = JSON.stringify(value);
  } catch (error) {
    throw invalid(field, `cannot be written as JSON (${messageOf(error)})`);
  }
  if (json !== undefined) checkSize(json, field, maxBytes);
  return json;
}

export function checkSize(text: string, field: string, maxBytes: number): void {
  // No character takes more than three bytes, so most values need no counting.
  if (text.length * 3 > maxBytes && Buffer.byteLength(text) > maxBytes) {
    const advice = 'store it elsewhere and send a reference, or raise maxPayloadBytes';
    throw tooLarge(field, `is larger than ${maxBytes} bytes; ${advice}`);
  }
}

/** Finds what `JSON.stringify` would change or drop without a word. */
function findProblem(value: unknown, depth: number): string | undefined {
  if (typeof value === 'number' && !Number.isFinite(value))
    return `JSON cannot hold ${value}; use null or text`;
  if (typeof value === 'function' || typeof value === 'symbol') return `JSON cannot hold a ${typeof value}`;
  if (typeof value !== 'object' || value === null) return undefined;
  if (depth >= MAX_DEPTH) return `is circular, or nested more than ${MAX_DEPTH} deep`;
  if (Array.isArray(value)) {
    for (const item of value) {
      const problem = findProblem(item, depth + 1);
      if (problem) return problem;
    }
    return undefined;
  }
  if (value.constructor !== Object) {
    if (ArrayBuffer.isView(value)) return 'JSON cannot hold binary data; encode it as base64 text';
    if ('toJSON' in value) return undefined;
    const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
    if (kind !== 'Object') return `JSON cannot hold this ${kind}; use plain objects and arrays`;
  }
  for (const key in value) {
    const problem = findProblem((value as Record<string, unknown>)[key], depth + 1);
    if (problem) return problem;
  }
  return undefined;
}

export function fromJson(json: string | null | undefined): unknown {
  return json === null || json === undefined ? undefined : JSON.parse(json);
}

/** Undefined for text that is not JSON. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The same text for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, part: unknown) =>
    typeof part === 'object' && part !== null && !Array.isArray(part)
      ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)))
      : part,
  );
}
