import { z } from 'zod';
import type { Duration } from '../basics/time.js';
import { durationSchema, positiveDurationSchema } from '../basics/time-schemas.js';
import { fields, unsealedSchema } from '../basics/validate.js';
import type { Lane } from '../rules/lanes.js';
import type { Limit } from '../rules/limit.js';
import { laneSchema, limitSchema, type RetryOptions, retrySchema } from '../rules/schemas.js';

export interface GroupSettings {
  limit?: Limit;
  /** Calls under way at once, across all workers. */
  concurrency?: number;
  /** One call at a time, and a message that waits for a retry keeps those behind it waiting. */
  ordered?: boolean;
}

/** When a step of a fallback takes over from the one before it. */
export interface StepOptions {
  /** If that has not gone this long after it became due. */
  after?: Duration;
  /** Even when that may have arrived. */
  afterUnknown?: boolean;
  /** Also after that was sent, if its receipt reports a failure, or none comes in this time. The person may get both. */
  unlessDelivered?: Duration;
}

/** A step for all the messages of a provider or a subscription that have no `fallback` of their own. */
export interface DefaultFallbackStep extends StepOptions {
  provider: string;
  /** For a subscription. Default: the address of the step before. */
  to?: string;
  options?: unknown;
  /** Bulk messages take it too. */
  bulk?: boolean;
}

export interface DigestRecipient {
  to: string | undefined;
  group: string | undefined;
  category: string | undefined;
}

/** What every provider takes, beside its adapter's own options. */
export interface ProviderSettings {
  limit?: Limit;
  /** How much network delay may vary. Default: 1.8% of each window, a second at most. */
  margin?: Duration;
  /** Rise to the paced limit over this long, and fall as fast while idle. Urgent messages are not slowed. */
  rampUp?: Duration;
  /** Calls under way at once, across all workers. Default: only each worker's own bound. */
  concurrency?: number;
  /** For one call. Default 30 s. */
  timeout?: Duration;
  retry?: RetryOptions;
  /** The part of the slots that a lane earns while it is passed over. Default 0.1 each. */
  shares?: { normal?: number; bulk?: number };
  /** The part of the concurrency and of long quotas that a lane leaves alone. Default 0.05 and 0.1. */
  reserve?: { normal?: number; bulk?: number };
  /** Hold the rest when `threshold` (0.9) of `sample` (100) calls fail for good. `false` turns it off. */
  guard?: false | { sample?: number; threshold?: number };
  defaults?: { lane?: Lane; ttl?: Duration; fallback?: readonly Omit<DefaultFallbackStep, 'to'>[] };
  /** Your application passes this provider's delivery reports to `addReceipt`. */
  receipts?: boolean;
  /** Makes one payload from those of a digest's messages, in their order. `list` sends the array as it is. */
  // biome-ignore lint/suspicious/noExplicitAny: its messages have whatever payload the application likes
  digest?: 'list' | ((payloads: any[], recipient: DigestRecipient) => unknown);
  perGroup?: GroupSettings & { required?: boolean };
}

const concurrency = z.int('give a whole number of calls').min(1).optional();

export const groupFields = { limit: limitSchema.optional(), concurrency, ordered: z.boolean().optional() };

export const MAX_STEPS = 8;

export const stepFields = {
  provider: z.string(),
  options: unsealedSchema.optional(),
  after: durationSchema.optional(),
  afterUnknown: z.boolean().optional(),
  unlessDelivered: positiveDurationSchema.optional(),
};

export const defaultStepFields = { ...stepFields, bulk: z.boolean().default(false) };

function laneParts(max: number) {
  const part = z.number().min(0).max(max, `give a fraction from 0 to ${max}, such as 0.1`).optional();
  return fields({ normal: part, bulk: part }).optional();
}

export const settingsSchema = fields({
  limit: limitSchema.optional(),
  margin: durationSchema.optional(),
  rampUp: durationSchema.optional(),
  concurrency,
  timeout: positiveDurationSchema.optional(),
  retry: retrySchema.optional(),
  shares: laneParts(0.45),
  reserve: laneParts(0.9),
  guard: z
    .union([
      z.literal(false),
      fields({
        sample: z.int().min(10).max(1000).optional(),
        threshold: z.number().min(0.5).max(1).optional(),
      }),
    ])
    .optional(),
  defaults: fields({
    lane: laneSchema.optional(),
    ttl: positiveDurationSchema.optional(),
    fallback: z.array(fields(defaultStepFields)).max(MAX_STEPS).optional(),
  }).optional(),
  receipts: z.boolean().optional(),
  digest: z
    .custom<ProviderSettings['digest']>(
      (given) => given === 'list' || typeof given === 'function',
      'give a function, or "list"',
    )
    .optional(),
  perGroup: fields({ ...groupFields, required: z.boolean().optional() }).optional(),
});

/** For a provider that states no limit. A limit of the user's own replaces the ramp as well. */
export function withDefaultPace(
  settings: ProviderSettings,
  pace: Required<Pick<ProviderSettings, 'limit' | 'rampUp'>>,
): ProviderSettings {
  return settings.limit === undefined ? { ...pace, ...settings } : settings;
}

/** Separates the settings that every provider takes from the adapter's own options. */
export function splitSettings<Options extends ProviderSettings>(
  options: Options,
): [settings: ProviderSettings, own: Omit<Options, keyof ProviderSettings>] {
  const entries = Object.entries(options).filter(([, value]) => value !== undefined);
  const pick = (shared: boolean) =>
    Object.fromEntries(entries.filter(([key]) => key in settingsSchema.shape === shared));
  return [pick(true), pick(false) as Omit<Options, keyof ProviderSettings>];
}
