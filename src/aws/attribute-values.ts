import { z } from 'zod';
import { invalid } from '../basics/errors.js';
import { parseJson } from './input.js';

// The attributes of queues, topics and subscriptions are all text, and an empty one is unset.

export type AttributeValues = Record<string, string>;

export const attributeValuesSchema = z.record(z.string(), z.string()).default({});

export const flag = z
  .string()
  .toLowerCase()
  .pipe(z.enum(['true', 'false'], 'use true or false'));

export function wholeNumber(min: number, max: number) {
  const help = `give a whole number from ${min} to ${max}`;
  return z.string().regex(/^\d+$/, help).transform(Number).pipe(z.number().min(min, help).max(max, help));
}

/** Takes only the values that leave a feature off. */
export function unsupported(...off: string[]) {
  return z.enum(['', ...off], 'is not supported');
}

export function attributesSchema<Shape extends Record<string, z.ZodType>>(shape: Shape) {
  const error = ({ code }: { code: string }) =>
    code === 'unrecognized_keys' ? `is not supported; use ${Object.keys(shape).join(', ')}` : undefined;
  return z.strictObject(shape, { error }).partial();
}

export function withoutUnset(attributes: Record<string, string | number | undefined>): AttributeValues {
  const set = Object.entries(attributes).filter(([, value]) => value !== undefined && value !== '');
  return Object.fromEntries(set.map(([name, value]) => [name, String(value)]));
}

const statement = z.looseObject({ Effect: z.string() });
const policySchema = z.looseObject({ Statement: z.union([statement, z.array(statement)]).default([]) });

/** Every key may do everything, so a policy that allows is met already, and one that denies cannot be. */
export function checkPolicy(policy: string | undefined): void {
  if (!policy) return;
  if ([parseJson(policySchema, policy, 'Policy').Statement].flat().every(({ Effect }) => Effect === 'Allow'))
    return;
  throw invalid('Policy', 'Deny is not supported, since every key in aws.credentials may do everything');
}
