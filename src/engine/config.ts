import { z } from 'zod';
import type { AnyProvider } from '../adapters/adapter.js';
import type { Clock } from '../basics/clock.js';
import type { Logger } from '../basics/logger.js';
import { DAY } from '../basics/time.js';
import { durationSchema } from '../basics/time-schemas.js';
import { fields, lineSchema, nameSchema } from '../basics/validate.js';
import { encryptionSchema } from '../encryption/config.js';
import { categorySchema } from '../runtime/categories.js';
import type { Topic } from '../topics/types.js';
import type { Workflow } from '../workflows/types.js';
import type { PostgresPool } from './types.js';

function having<T>(method: string, help: string) {
  return z.custom<T>(
    (value) => typeof (value as Record<string, unknown> | null)?.[method] === 'function',
    help,
  );
}

/** Each feature checks its own entries. */
function named<T>(entry: z.ZodType<T> = z.custom<T>()) {
  return z.record(nameSchema, entry, {
    error: (issue) =>
      issue.code === 'invalid_key' ? issue.issues[0]?.message : 'give an object with an entry for each name',
  });
}

const DATABASE_HELP = 'give the path of a SQLite file, a postgres:// URL or a pg.Pool';

/** A client has `connect` as a pool does. `instanceof` would load pg, and miss another copy of it. */
const isClient = (database: unknown) => 'escapeLiteral' in Object(database);

export const placeFields = {
  database: z
    .union([z.string().min(1, DATABASE_HELP), having<PostgresPool>('connect', DATABASE_HELP)], DATABASE_HELP)
    .refine((database) => !isClient(database), 'is a single pg.Client; give a pg.Pool or a postgres:// URL'),
  schema: z
    .string()
    .regex(/^[a-z_][a-z0-9_]{0,49}$/, 'use up to 50 small letters, digits and underscores')
    .default('gatun'),
};

export const configSchema = fields({
  ...placeFields,
  providers: named<AnyProvider>(),
  topics: named(z.custom<Topic | null>().transform((declared) => declared ?? {})).default({}),
  categories: named(categorySchema).default({}),
  schedules: named<unknown>().default({}),
  workflows: named<Workflow>().default({}),
  retention: fields({
    finished: durationSchema.default(7 * DAY),
    failed: durationSchema.default(30 * DAY),
  }).prefault({}),
  maxPayloadBytes: z
    .int()
    .min(1)
    .max(128 * 2 ** 20)
    .default(8 * 2 ** 20),
  encryption: encryptionSchema.optional(),
  disarm: lineSchema(200).optional(),
  logger: having<Logger>('warn', 'give a logger with info, warn and error, such as pino()').optional(),
  clock: having<Clock>('after', 'give virtualClock() from gatun/testing').optional(),
  server: z.unknown().optional(),
  aws: z.unknown().optional(),
});

export type Config = z.output<typeof configSchema>;
