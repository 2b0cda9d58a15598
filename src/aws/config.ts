import { z } from 'zod';
import { rootUrlSchema } from '../adapters/transport/schemas.js';
import type { WebhookOptions } from '../adapters/webhook/webhook.js';
import { fields } from '../basics/validate.js';

export interface AwsConfig {
  port: number;
  /** Every key may do everything on this endpoint. Beyond loopback, a secret needs 16 characters or more. */
  credentials: readonly { accessKeyId: string; secretAccessKey: string }[];
  /** For the ARNs that it gives out. Default `us-east-1` and `000000000000`. */
  region?: string;
  accountId?: string;
  /** Where clients and HTTP subscribers reach it. Default: the `Host` of each request, over plain HTTP. */
  url?: string;
  /** In a config file: the options of the provider that delivers to HTTP subscriptions. */
  webhook?: WebhookOptions;
}

export const awsConfigSchema = fields({
  port: z.coerce.number('give a port').int().min(0).max(65_535),
  credentials: z
    .array(
      fields({
        accessKeyId: z.string().regex(/^[\w.@+-]{1,128}$/, 'use up to 128 letters, digits, dots and dashes'),
        secretAccessKey: z.string().min(1, 'must not be empty'),
      }),
      'list the keys that clients sign with, each with accessKeyId and secretAccessKey',
    )
    .min(1, 'list at least one key'),
  region: z
    .string()
    .regex(/^[a-z\d-]{1,32}$/, 'give a region such as eu-west-1')
    .default('us-east-1'),
  accountId: z
    .string('give 12 digits, in quotes')
    .regex(/^\d{12}$/, 'give 12 digits')
    .default('000000000000'),
  url: rootUrlSchema.optional(),
  webhook: z.looseObject({}).optional(),
});
