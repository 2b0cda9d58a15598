import { DevalueError, parse, stringify } from 'devalue';
import { invalid, messageOf } from '../basics/errors.js';
import { checkSize } from '../basics/json.js';
import type { Keyring } from '../basics/keyring.js';
import { shortHash } from '../basics/short-hash.js';

// A small Buffer is a view of a pool that the whole process shares, and only its own bytes may be stored.
const REDUCERS = {
  Buffer: (value: unknown) => Buffer.isBuffer(value) && [value.toString('base64')],
  View: copyOfView,
};
const REVIVERS = {
  Buffer: ([base64]: [string]) => Buffer.from(base64, 'base64'),
  View: (copy: unknown) => copy,
};

/** Any other view of part of a buffer would take the whole buffer with it too. */
function copyOfView(value: unknown): unknown {
  if (!ArrayBuffer.isView(value) || value.byteLength === value.buffer.byteLength) return false;
  const { buffer, byteOffset, byteLength } = value;
  return Reflect.construct(value.constructor, [buffer.slice(byteOffset, byteOffset + byteLength)]);
}

/** Text for an input, an output or a step's result. Unlike JSON, it keeps dates, maps, sets and bytes. */
export function encodeValue(value: unknown, field: string, maxBytes: number): string {
  let text: string;
  try {
    text = stringify(value, REDUCERS);
  } catch (error) {
    if (error instanceof RangeError) throw invalid(field, 'is nested too deeply, or too large, to be stored');
    const path = error instanceof DevalueError ? error.path.slice(0, 200) : '';
    const advice = 'use plain objects, arrays, dates, maps, sets and bytes';
    throw invalid(field + path, `cannot be stored (${messageOf(error)}); ${advice}`);
  }
  // Neither database can hold half of a surrogate pair.
  if (!text.isWellFormed()) text = text.replace(/\p{Cs}/gu, (half) => JSON.stringify(half).slice(1, -1));
  checkSize(text, field, maxBytes);
  return text;
}

export function decodeValue(text: string | null): unknown {
  return text === null ? undefined : parse(text, REVIVERS);
}

/** The same short text for equal values, whatever the order of their keys. The value must be storable. */
export function fingerprintOf(value: unknown): string {
  const text = stringify(value, { ...REDUCERS, Fields: sortedFields });
  return shortHash(text);
}

function sortedFields(value: unknown): unknown {
  const isPlain = typeof value === 'object' && value?.constructor === Object;
  return isPlain && Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
}

/** A failure stays plain, as a message's detail does, so that any process can show it. */
export function withSealedValue<Step extends { state: string; value: string | null }>(
  step: Step,
  keyring: Keyring,
): Step {
  return keyring.seals && step.state === 'completed' ? { ...step, value: keyring.seal(step.value) } : step;
}
