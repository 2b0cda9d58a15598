import type { z } from 'zod';
import { GatunError, invalid } from '../basics/errors.js';
import { validate } from '../basics/validate.js';

/** A schema reports on every value that it is given, which for a million would hold up the process. */
const MAX_VALUES = 20_000;

/** Returns a check to call with the name of each value in one input. */
export function valueCheck(field: string): (name: string) => void {
  let count = 0;
  return (name) => {
    if (++count > MAX_VALUES) throw invalid(field, `has over ${MAX_VALUES} values`);
    // Schemas drop this key without a word.
    if (name === '__proto__') throw invalid(field, 'nothing in it may be named __proto__');
  };
}

/** For SQS's requests, and the many attributes that are JSON inside a string. */
export function parseJson<T>(schema: z.ZodType<T>, text: string, field: string): T {
  const check = valueCheck(field);
  let parsed: unknown;
  try {
    parsed = JSON.parse(text, (name, value: unknown) => {
      check(name);
      return value;
    });
  } catch (error) {
    if (error instanceof GatunError) throw error;
    throw invalid(field, error instanceof RangeError ? 'is nested too deeply' : 'is not valid JSON');
  }
  return validate(schema, parsed, field);
}
