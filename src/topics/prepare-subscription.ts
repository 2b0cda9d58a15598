import { z } from 'zod';
import { queue } from '../adapters/queue.js';
import { checkWindows, type ResolvedProvider, resolveProvider } from '../adapters/resolve.js';
import { defaultStepFields, MAX_STEPS } from '../adapters/settings.js';
import { invalid } from '../basics/errors.js';
import { canonicalJson, toJson } from '../basics/json.js';
import { refuseUndefined } from '../basics/scope.js';
import { timeZoneSchema } from '../basics/time-schemas.js';
import { fields, lineSchema, nameSchema, unsealedSchema, validate } from '../basics/validate.js';
import { compileFilter } from '../filters/compile-filter.js';
import { addressSchema, groupSchema } from '../messages/schemas.js';
import { limitSchema, retrySchema } from '../rules/schemas.js';
import { keyed } from '../runtime/address-keys.js';
import { asGroup, checkDefaultSteps, groupFor } from '../runtime/message-checks.js';
import type { Runtime } from '../runtime/runtime.js';
import { protocolOf } from './protocol-texts.js';
import type { SubscriptionExtra } from './rows.js';
import type { PreparedSubscription } from './subscriptions.js';

/** Each delivery reads its subscription's data, so it must stay small. */
export const MAX_SUBSCRIPTION_BYTES = 64 * 1024;

export const secretSchema = lineSchema(500);

/** The fields that can be changed later. */
export const settingFields = {
  to: addressSchema.optional(),
  filter: z.unknown().optional(),
  filterScope: z.enum(['attributes', 'payload']).optional(),
  retry: retrySchema.optional(),
  limit: limitSchema.optional(),
  group: groupSchema.optional(),
  timezone: timeZoneSchema.optional(),
  deadLetter: nameSchema.optional(),
  fallback: z
    .array(fields({ ...defaultStepFields, to: addressSchema.optional() }))
    .max(MAX_STEPS)
    .optional(),
  data: unsealedSchema.optional(),
  options: unsealedSchema.optional(),
  secret: z.union([secretSchema, z.array(secretSchema).min(1).max(4)]).nullish(),
  headers: z.unknown().optional(),
};

const subscriptionSchema = fields({
  provider: z.string(),
  ...settingFields,
  owner: groupSchema.optional(),
  optedIn: z.boolean().default(false),
  onlyIfNew: z.boolean().optional(),
});

/** `before` is the subscription that is being changed, whose dead-letter queue may have been deleted since. */
export async function prepareSubscription(
  runtime: Runtime,
  topic: string,
  input: unknown,
  before?: { deadLetter?: string },
): Promise<PreparedSubscription> {
  validate(nameSchema, topic, 'topic');
  // A subscription that lost its owner would get every customer's publications.
  refuseUndefined(input, ['owner']);
  const given = validate(subscriptionSchema, input);
  const {
    to,
    filter,
    filterScope = 'attributes',
    retry,
    limit,
    deadLetter,
    fallback,
    data,
    options,
    owner,
    optedIn,
  } = given;
  const provider = await providerOf(runtime, given);
  const { adapter } = provider;
  if (owner && (given.group ?? owner) !== owner) throw invalid('group', 'is its owner; leave it out');
  if (owner && given.secret === null)
    throw invalid('secret', 'a subscription with an owner must have one; rotate it');
  const secrets = given.secret ? [given.secret].flat() : undefined;
  for (const each of secrets ?? []) adapter.checkSecret?.(each);
  if (options !== undefined) adapter.checkOptions?.(options);
  if (filter !== undefined) compileFilter(filter, filterScope);
  if (deadLetter !== undefined && deadLetter !== before?.deadLetter)
    await checkDeadLetter(runtime, provider.name, deadLetter);
  checkWindows(provider, limit);
  if (fallback?.length && adapter.pull) throw invalid('fallback', 'a queue has none; use deadLetter');
  if (fallback?.length && owner)
    throw invalid('fallback', 'a subscription with an owner has none; use deadLetter');
  checkDefaultSteps((name) => runtime.provider(name), provider, fallback ?? []);
  const extra: SubscriptionExtra = {
    fallback,
    data,
    options,
    retry,
    secrets,
    headers: checkHeaders(provider, given.headers),
    owner,
    timezone: given.timezone,
    deadLetter,
    limit: limit?.map(({ text }) => text),
    outlives: (adapter.pull && isKept(options)) || undefined,
  };
  const { address = '', spelling = null } = keyed(provider, to);
  const protocol = filterScope === 'payload' && protocolOf(data);
  return {
    topic,
    provider: provider.name,
    address,
    spelling,
    owner: owner ?? '',
    grp: groupOf(provider, topic, { to, group: owner ?? given.group, limit }),
    // Equal policies get equal text, so each is compiled once.
    filter:
      filter === undefined ? null : canonicalJson([filterScope, filter, ...(protocol ? [protocol] : [])]),
    extra: toJson(extra, 'data', MAX_SUBSCRIPTION_BYTES) ?? null,
    optedIn,
    onlyIfNew: given.onlyIfNew,
    unchanged: [
      ...(given.secret === undefined ? (['secrets', 'formerSecrets'] as const) : []),
      ...(given.headers === undefined ? (['headers'] as const) : []),
    ],
    spareSecret: owner && adapter.newSecret?.(),
  };
}

function isKept(options: unknown): boolean {
  return Object(options).keep === true;
}

/** A subscription with `keep` may be to a queue that is awaited. */
export async function providerOf(
  runtime: Runtime,
  { provider, options }: { provider: string; options?: unknown },
): Promise<ResolvedProvider> {
  if (!runtime.known(provider)) await runtime.discover(provider);
  const isAwaited = isKept(options) && runtime.awaitedQueues.has(provider);
  return isAwaited ? resolveProvider(provider, queue()) : runtime.provider(provider);
}

/** A rate of its own needs a group of its own. */
export function groupOf(
  provider: ResolvedProvider,
  topic: string,
  { to, group, limit }: { to?: string; group?: string; limit?: unknown },
): string {
  return groupFor(provider, to, group) || (limit ? asGroup(keyed(provider, to).address ?? topic) : '');
}

function checkHeaders(
  { name, adapter }: ResolvedProvider,
  headers: unknown,
): Record<string, string> | undefined {
  if (headers === undefined || headers === null) return undefined;
  if (!adapter.checkHeaders) throw invalid('headers', `${name} sends none; they are for webhooks`);
  return adapter.checkHeaders(headers);
}

async function checkDeadLetter(runtime: Runtime, provider: string, name: string): Promise<void> {
  if (!runtime.known(name)) await runtime.discover(name);
  if (name === provider || !runtime.known(name)?.adapter.pull)
    throw invalid('deadLetter', 'name a queue that exists, other than the provider');
}
