import { z } from 'zod';
import { DAY, type Duration, MINUTE, positiveDurationSchema, SECOND } from '../basics/time.js';
import { fields } from '../basics/validate.js';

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

export function retryWindow(policy: RetryPolicy): number {
  return policy.for ?? 3 * DAY;
}

/** The wait after `failures` failed attempts, or undefined when the policy is spent. */
export function retryDelay(
  policy: RetryPolicy,
  failures: number,
  urgent: boolean,
  random: () => number,
): number | undefined {
  if (policy.attempts !== undefined && failures >= policy.attempts) return undefined;
  const { immediate = 0, atMinDelay = 0, backoff = 10, atMaxDelay = Number.POSITIVE_INFINITY } = policy;
  const max = policy.maxDelay ?? Math.max(10 * MINUTE, policy.minDelay ?? 0);
  const min = policy.minDelay ?? Math.min(urgent ? SECOND / 4 : SECOND, max);

  const step = failures - immediate - atMinDelay;
  if (failures <= immediate) return 0;
  if (step > backoff + atMaxDelay) return undefined;
  const progress = step <= 0 ? 0 : step > backoff ? 1 : (step - 1) / Math.max(1, backoff - 1);
  // Jitter keeps messages that failed together from returning together.
  return rise(policy.curve, min, max, progress) * (0.8 + 0.4 * random());
}

function rise(curve: RetryPolicy['curve'], min: number, max: number, progress: number): number {
  if (curve === 'linear') return min + (max - min) * progress;
  if (curve === 'arithmetic') return min + (max - min) * progress ** 2;
  return min * (max / min) ** progress;
}
