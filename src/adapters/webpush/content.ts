import { ECDH } from 'node:crypto';
import { z } from 'zod';
import { fields, validate } from '../../basics/validate.js';
import type { Delivery, Draft } from '../adapter.js';
import { checkSize } from '../content.js';

export interface WebPushMessageOptions {
  /** The `keys` of the browser's subscription. A topic's subscribers may carry them in `data` instead. */
  keys?: { p256dh: string; auth: string };
  /** A later push with the same topic replaces this one while it waits at the push service. */
  topic?: string;
}

/** What fits in the 4,096 bytes that every push service takes, after encryption. */
const MAX_PLAINTEXT = 3993;

/** A key in base64 of either alphabet, given back in the one that Web Push uses. */
export function keySchema(length: number, help: string) {
  return z
    .string(help)
    .max(200, help)
    .transform((text) => Buffer.from(text, 'base64'))
    .refine((bytes) => bytes.length === length, help)
    .transform((bytes) => bytes.toString('base64url'));
}

function isOnCurve(key: string): boolean {
  try {
    return Boolean(ECDH.convertKey(key, 'prime256v1', 'base64url'));
  } catch {
    return false;
  }
}

const KEYS_HELP = "give the keys of the browser's PushSubscription, as its toJSON() returns them";

const keysSchema = z.object(
  { p256dh: keySchema(65, KEYS_HELP).refine(isOnCurve, KEYS_HELP), auth: keySchema(16, KEYS_HELP) },
  KEYS_HELP,
);

const optionsSchema = fields({
  keys: z.unknown().optional(),
  topic: z
    .string()
    .regex(/^[\w-]{1,32}$/, 'use up to 32 letters, digits, dashes and underscores')
    .optional(),
}).optional();

export function checkOptions(options: unknown): void {
  const keys = validate(optionsSchema, options, 'options')?.keys;
  if (keys !== undefined) validate(keysSchema, keys, 'options.keys');
}

/** Text goes as it is, and anything else as JSON. A push with no payload only wakes the service worker. */
export function plaintextOf({ payload, options }: Draft): string | undefined {
  validate(optionsSchema, options, 'options');
  const text = typeof payload === 'string' ? payload : JSON.stringify(payload);
  if (text !== undefined) checkSize(Buffer.byteLength(text), MAX_PLAINTEXT, 'Web Push');
  return text;
}

export function recipientKeys({
  options,
  subscription,
}: Pick<Partial<Delivery<unknown, WebPushMessageOptions>>, 'options' | 'subscription'>): z.output<
  typeof keysSchema
> {
  if (options?.keys || !subscription) return validate(keysSchema, options?.keys, 'options.keys');
  // An imported file has the keys as two columns.
  const data = subscription.data as { keys?: unknown } | null | undefined;
  return validate(keysSchema, data?.keys ?? data, 'data.keys');
}
