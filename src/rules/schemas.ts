import { z } from 'zod';
import type { Duration } from '../basics/time.js';
import { positiveDurationSchema } from '../basics/time-schemas.js';
import { fields } from '../basics/validate.js';
import { LANES } from './lanes.js';
import { parseWindow, strictest, type Window } from './limit.js';

// Lanes, limits and retry policies as users write them. They stand apart so that the storage thread loads no zod.

export const laneSchema = z.enum(LANES, 'use "urgent", "normal" or "bulk"');

const HELP = 'write a limit as a whole number per time, such as "50/s", "1/5s" or "2000/day"';

export const limitSchema = z
  .union([z.string(), z.array(z.string()).max(8)], HELP)
  .transform((limit, context) => {
    const windows: Window[] = [];
    for (const text of [limit].flat()) {
      const window = parseWindow(text);
      if (window) windows.push(window);
      else context.addIssue(`${JSON.stringify(text.slice(0, 40))} is not a limit; ${HELP}`);
    }
    return strictest(windows);
  });

export const CURVES = ['exponential', 'geometric', 'arithmetic', 'linear'] as const;

/** Four phases in order, as in Amazon SNS. Each count is a number of retries. */
export interface RetryOptions {
  /** Retries with no delay. Default 0. */
  immediate?: number;
  /** Retries at `minDelay`. Default 0. */
  atMinDelay?: number;
  /** Retries that rise from `minDelay` to `maxDelay`. Default 10. */
  backoff?: number;
  /** Retries at `maxDelay`. Default: until `for` is over. */
  atMaxDelay?: number;
  /** Default 1 s; 250 ms for urgent messages. */
  minDelay?: Duration;
  /** Default 10 min. */
  maxDelay?: Duration;
  /** Default `exponential`. */
  curve?: (typeof CURVES)[number];
  /** A cap on all attempts, the first included. */
  attempts?: number;
  /** How long to go on after the first failure or throttling. Default 3 days. */
  for?: Duration;
  /** Never repeat a call that may have been acted on: one with no reply, or with a 5xx other than 503. */
  atMostOnce?: boolean;
}

const count = z.int().min(0).optional();

export const retrySchema = fields({
  immediate: count,
  atMinDelay: count,
  backoff: count,
  atMaxDelay: count,
  minDelay: positiveDurationSchema.optional(),
  maxDelay: positiveDurationSchema.optional(),
  curve: z.enum(CURVES).optional(),
  attempts: z.int().min(1).optional(),
  for: positiveDurationSchema.optional(),
  atMostOnce: z.boolean().optional(),
}).refine(({ minDelay, maxDelay }) => !minDelay || !maxDelay || minDelay <= maxDelay, {
  path: ['minDelay'],
  error: 'must not be longer than maxDelay',
});

export type RetryPolicy = z.output<typeof retrySchema>;
