import { z } from 'zod';
import { SECOND } from '../../basics/time.js';
import { fields } from '../../basics/validate.js';
import { CURVES, type RetryOptions } from '../../rules/schemas.js';
import { parseJson } from '../input.js';

const delay = z.int().min(1).max(3600).default(20);
const count = z.int().min(0).default(0);

const retries = fields({
  minDelayTarget: delay,
  maxDelayTarget: delay,
  numRetries: z.int().min(0).max(100).default(3),
  numNoDelayRetries: count,
  numMinDelayRetries: count,
  numMaxDelayRetries: count,
  backoffFunction: z.string().toLowerCase().pipe(z.enum(CURVES)).default('linear'),
});
type Retries = z.output<typeof retries>;

const retryPolicy = retries
  .refine(
    (policy) => policy.minDelayTarget <= policy.maxDelayTarget,
    'minDelayTarget must not be above maxDelayTarget',
  )
  .refine((policy) => backoffRetries(policy) >= 0, 'numRetries must cover the retries of all phases')
  .nullish();
const throttlePolicy = fields({ maxReceivesPerSecond: z.int().min(1).nullish() }).nullish();
const requestPolicy = fields({
  headerContentType: z
    .string()
    .regex(/^[\w.+-]+\/[\w.+-]+(; ?charset=[\w-]+)?$/, 'give a media type')
    .nullish(),
}).nullish();

const ownSchema = fields({
  healthyRetryPolicy: retryPolicy,
  throttlePolicy,
  requestPolicy,
  // AWS gives these two back in what it reads, and acts on neither.
  sicklyRetryPolicy: z.unknown().optional(),
  guaranteed: z.unknown().optional(),
});

const topicSchema = fields({
  http: fields({
    defaultHealthyRetryPolicy: retryPolicy,
    defaultThrottlePolicy: throttlePolicy,
    defaultRequestPolicy: requestPolicy,
    disableSubscriptionOverrides: z.boolean().nullish(),
  }).nullish(),
});

const DEFAULT_RETRIES = retries.parse({});
export const DEFAULT_CONTENT_TYPE = 'text/plain; charset=UTF-8';

/** A topic's policy, with the defaults filled in. */
export function effectiveTopicPolicy(text: string | undefined) {
  const { http } = parseJson(topicSchema, text || '{}', 'DeliveryPolicy');
  return {
    defaultHealthyRetryPolicy: http?.defaultHealthyRetryPolicy ?? DEFAULT_RETRIES,
    defaultThrottlePolicy: http?.defaultThrottlePolicy ?? undefined,
    defaultRequestPolicy: {
      headerContentType: http?.defaultRequestPolicy?.headerContentType ?? DEFAULT_CONTENT_TYPE,
    },
    disableSubscriptionOverrides: http?.disableSubscriptionOverrides ?? false,
  };
}

/** A subscription's policy, with its topic's and then the defaults filled in. */
export function effectivePolicy(ownText: string | undefined, topicText: string | undefined) {
  const topic = effectiveTopicPolicy(topicText);
  const given = parseJson(ownSchema, ownText || '{}', 'DeliveryPolicy');
  const own: typeof given = topic.disableSubscriptionOverrides ? {} : given;
  return {
    healthyRetryPolicy: own.healthyRetryPolicy ?? topic.defaultHealthyRetryPolicy,
    throttlePolicy: own.throttlePolicy ?? topic.defaultThrottlePolicy,
    requestPolicy: {
      headerContentType: own.requestPolicy?.headerContentType ?? topic.defaultRequestPolicy.headerContentType,
    },
  };
}

export function toRetry(policy: Retries = DEFAULT_RETRIES): RetryOptions {
  return {
    immediate: policy.numNoDelayRetries,
    atMinDelay: policy.numMinDelayRetries,
    backoff: backoffRetries(policy),
    atMaxDelay: policy.numMaxDelayRetries,
    minDelay: policy.minDelayTarget * SECOND,
    maxDelay: policy.maxDelayTarget * SECOND,
    curve: policy.backoffFunction,
  };
}

function backoffRetries({
  numRetries,
  numNoDelayRetries,
  numMinDelayRetries,
  numMaxDelayRetries,
}: Retries): number {
  return numRetries - numNoDelayRetries - numMinDelayRetries - numMaxDelayRetries;
}
