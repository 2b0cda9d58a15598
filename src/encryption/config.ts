import { z } from 'zod';
import { fields } from '../basics/validate.js';

const MAX_KEYS = 16;
const HEX = /^[0-9a-f]{64}$/i;
const BASE64 = /^[\w+/-]{43}=?$/;
const HELP = 'give 32 random bytes in base64 or hex, as from `openssl rand -base64 32`';

const keySchema = z
  .string(`is not set; ${HELP}`)
  .trim()
  .refine((key) => key === 'none' || HEX.test(key) || BASE64.test(key), HELP)
  // A copy, as a small Buffer would take the pool that it is part of to the storage thread.
  .transform((key) =>
    key === 'none' ? null : new Uint8Array(Buffer.from(key, HEX.test(key) ? 'hex' : 'base64')),
  );

export const encryptionSchema = fields({
  keys: z
    .array(keySchema, 'give a list of keys, of which the first seals')
    .min(1, 'give at least one key')
    .max(MAX_KEYS),
});
