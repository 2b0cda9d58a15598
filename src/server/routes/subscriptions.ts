import { z } from 'zod';
import type { DefaultFallbackStep } from '../../adapters/settings.js';
import { found } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import type { SubscriptionChanges } from '../../endpoints/types.js';
import { type ImportFormat, readSubscribers } from '../../importing/read-subscribers.js';
import { SUBSCRIPTION_STATES, type SubscriptionInput } from '../../topics/types.js';
import { requireScope } from '../access.js';
import { chunksOf } from '../body.js';
import { concealSubscription, concealSubscriptions } from '../conceal.js';
import type { ShownSubscription } from '../customers/views.js';
import { bodySource } from '../node-bindings.js';
import * as only from '../only.js';
import { HttpError } from '../problems.js';
import { route } from '../route.js';
import * as s from '../schemas.js';
import { touchedBySubscription } from '../subscription-reach.js';

const IMPORT_FORMATS = new Map<string, ImportFormat>([
  ['text/csv', 'csv'],
  ['application/jsonl', 'jsonl'],
  ['application/x-ndjson', 'jsonl'],
]);
const IMPORT_TYPES = [...IMPORT_FORMATS.keys()];

const filter = z.record(s.text, z.unknown()).describe("A filter policy in Amazon SNS's language.");
const filterScope = z.enum(['attributes', 'payload']);
const state = z.enum(SUBSCRIPTION_STATES).meta({ id: 'SubscriptionState' });
const secretShape = {
  secret: z.union([s.text, z.array(s.text)]).nullish(),
  headers: z.record(s.text, s.text).nullish().describe('Kept as secret as `secret`.'),
};

const fallback = z.array(
  s.input<DefaultFallbackStep>('DefaultFallbackStep', { ...s.defaultStep, to: s.text.optional() }),
);

const subscriptionShape: s.ShapeOf<Omit<SubscriptionInput, 'secret' | 'headers' | 'optedIn' | 'onlyIfNew'>> =
  {
    provider: s.text,
    owner: s.text
      .optional()
      .describe('The customer whose endpoint it is. It never changes, and is its group.'),
    to: s.text.optional(),
    filter: filter.optional(),
    filterScope: filterScope.optional(),
    retry: s.retry.optional(),
    limit: s.limit.optional(),
    group: s.text.optional(),
    timezone: s.text.optional(),
    deadLetter: s.text.optional(),
    fallback: fallback.optional(),
    data: s.anyJson,
    options: s.anyJson,
  };

export const subscription = s.model<ShownSubscription>('Subscription', {
  id: s.text,
  topic: s.text,
  cohort: s.text.optional().describe("Left out for a customer's key."),
  state,
  reason: s.text.optional().describe('Why it is not active.'),
  createdAt: s.time,
  ...subscriptionShape,
});

const changes = s.input<SubscriptionChanges>('SubscriptionChanges', {
  to: s.text.optional(),
  filter: filter.nullish(),
  filterScope: filterScope.nullish(),
  ...secretShape,
  retry: s.retry.nullish(),
  limit: s.limit.nullish(),
  group: s.text.nullish(),
  timezone: s.text.nullish(),
  deadLetter: s.text.nullish(),
  fallback: fallback.nullish(),
  data: s.anyJson,
  options: s.anyJson,
  enabled: z.boolean().optional(),
});

const listQuery = {
  provider: s.text.optional(),
  to: s.text.optional(),
  owner: s.text.optional(),
  state: state.optional(),
  ...s.pageQuery,
};

/** Whoever sends must be able to stop, when a person asks. */
const MAY_UNSUBSCRIBE = ['subscribe', 'send'] as const;

const removed = z.object({ removed: z.boolean() });

export const subscriptionRoutes = [
  route({
    id: 'subscribe',
    method: 'post',
    path: '/v1/topics/{topic}/subscriptions',
    scope: 'subscribe',
    summary: 'Subscribe an address, or update its subscription',
    body: s.input<Omit<SubscriptionInput, 'onlyIfNew'>>('NewSubscription', {
      ...subscriptionShape,
      ...secretShape,
      optedIn: z
        .boolean()
        .optional()
        .describe('The person asked for this, which lifts their opt-out. Needs the consent scope.'),
    }),
    reply: z.object({
      id: s.text,
      optedOut: z.literal(true).optional(),
      secret: s.text.optional().describe('Set if Gatun has just made one. It is shown this once.'),
    }),
    touches: ({ params, body }) =>
      only.ifNamed(
        only.topic(params.topic),
        only.provider(body.provider),
        only.provider(body.deadLetter),
        ...only.stepsOf(body),
      ),
    handle({ gatun, caller, params, body }) {
      if (body.optedIn) requireScope(caller, 'consent');
      return gatun.subscribe(params.topic, body);
    },
    forCustomer: ({ customer, params, body }) => customer.subscribe(params.topic, body),
  }),
  route({
    id: 'listTopicSubscriptions',
    method: 'get',
    path: '/v1/topics/{topic}/subscriptions',
    scope: 'read',
    summary: "List a topic's subscriptions",
    query: fields(listQuery),
    reply: s.pageOf(subscription),
    conceal: concealSubscriptions,
    touches: ({ params }) => [only.topic(params.topic)],
    handle: ({ gatun, params, query }) => gatun.listSubscriptions({ ...query, topic: params.topic }),
    forCustomer: ({ customer, params, query }) =>
      customer.listSubscriptions({ ...query, topic: params.topic }),
  }),
  route({
    id: 'deleteSubscription',
    method: 'delete',
    path: '/v1/topics/{topic}/subscriptions/{id}',
    scope: MAY_UNSUBSCRIBE,
    summary: 'Unsubscribe by id',
    query: fields({ optOut: s.flag }),
    reply: removed,
    touches: async ({ gatun, params }) => {
      const existing = await gatun.getSubscription(params.id);
      return only.ifNamed(
        only.topic(params.topic),
        only.topic(existing?.topic),
        only.provider(existing?.provider),
      );
    },
    handle: ({ gatun, params, query }) => gatun.unsubscribe(params.topic, params.id, query),
    forCustomer: ({ customer, params, query }) => customer.unsubscribe(params.topic, params.id, query),
  }),
  route({
    id: 'unsubscribe',
    method: 'post',
    path: '/v1/topics/{topic}/unsubscribe',
    scope: MAY_UNSUBSCRIBE,
    summary: 'Unsubscribe by provider and address',
    body: fields({
      provider: s.text,
      to: s.text.optional(),
      owner: s.text.optional(),
      optOut: z.boolean().optional().describe('No later import subscribes the address again.'),
    }),
    reply: removed,
    touches: ({ params, body }) => [only.topic(params.topic), only.provider(body.provider)],
    handle: ({ gatun, params, body: { optOut, ...target } }) =>
      gatun.unsubscribe(params.topic, target, { optOut }),
  }),
  route({
    id: 'importSubscribers',
    method: 'post',
    path: '/v1/topics/{topic}/import',
    scope: 'admin',
    summary: 'Subscribe a CSV or JSON Lines file as one cohort, all or none',
    query: fields({
      provider: s.text,
      cohort: s.text.optional(),
      column: s.text.optional().describe('The column that holds the address. Default `to`.'),
      header: s.flag.describe('False for a CSV file with no header, whose columns go by number.'),
      where: z
        .array(s.text)
        .optional()
        .describe('Take only the rows with `COLUMN=VALUE` or `COLUMN!=VALUE`.'),
      ignoreColumn: z
        .array(s.text)
        .optional()
        .describe('Is not kept as data, and marks no row as unsubscribed.'),
    }),
    repeatable: ['where', 'ignoreColumn'],
    streams: IMPORT_TYPES,
    reply: z.object({
      cohort: s.text,
      added: s.count,
      existing: s.count,
      skipped: s.each(['noAddress', 'unmatched'], s.count),
    }),
    touches: ({ params, query }) => [only.topic(params.topic), only.provider(query.provider)],
    async handle({ gatun, c, params, query: { provider, cohort, ...options } }) {
      const format = IMPORT_FORMATS.get(c.req.header('content-type')?.split(';')[0]?.toLowerCase() ?? '');
      if (!format) {
        throw new HttpError('unsupported_media_type', `Set Content-Type to ${IMPORT_TYPES.join(' or ')}.`);
      }
      const subscribers = readSubscribers(chunksOf(bodySource(c)), { format, ...options });
      const imported = await gatun.importSubscribers(params.topic, { provider, cohort }, subscribers);
      return { ...imported, skipped: subscribers.skipped };
    },
  }),
  route({
    id: 'listSubscriptions',
    method: 'get',
    path: '/v1/subscriptions',
    scope: 'read',
    summary: 'List subscriptions',
    query: fields({ topic: s.text.optional(), ...listQuery }),
    reply: s.pageOf(subscription),
    conceal: concealSubscriptions,
    touches: ({ query }) => only.ifNamed(only.topic(query.topic)),
    handle: ({ gatun, caller, query }) =>
      only.visiblePage(caller, gatun.listSubscriptions, query, (each) =>
        only.reaches(caller, only.topic(each.topic)),
      ),
    forCustomer: ({ customer, query }) => customer.listSubscriptions(query),
  }),
  route({
    id: 'getSubscription',
    method: 'get',
    path: '/v1/subscriptions/{id}',
    scope: 'read',
    summary: 'Get a subscription',
    reply: subscription,
    conceal: concealSubscription,
    touches: async ({ gatun, params }) => [
      only.topic(found(await gatun.getSubscription(params.id), 'subscription', params.id).topic),
    ],
    handle: async ({ gatun, params }) =>
      found(await gatun.getSubscription(params.id), 'subscription', params.id),
    forCustomer: ({ customer, params }) => customer.getSubscription(params.id),
  }),
  route({
    id: 'updateSubscription',
    method: 'patch',
    path: '/v1/subscriptions/{id}',
    // Ids can be guessed, and a new address gets the stored headers, so `subscribe` is not enough.
    scope: 'admin',
    summary: 'Change the fields that are given; null clears one',
    body: changes,
    reply: subscription,
    conceal: concealSubscription,
    touches: async ({ gatun, params, body }) => [
      ...(await touchedBySubscription(gatun, params.id)),
      ...only.ifNamed(only.provider(body.deadLetter ?? undefined), ...only.stepsOf(body)),
    ],
    handle: ({ gatun, params, body }) => gatun.updateSubscription(params.id, body),
    forCustomer: ({ customer, params, body }) => customer.updateSubscription(params.id, body),
  }),
  route({
    id: 'rotateSecret',
    method: 'post',
    path: '/v1/subscriptions/{id}/rotate-secret',
    scope: 'admin',
    summary: 'Give a subscription a new secret',
    body: fields({
      keepOld: s.duration.optional().describe('How long the old one signs too. Default `24h`.'),
      secret: s.text.optional().describe('Default: a random one.'),
    }),
    reply: z.object({ secret: s.text }),
    touches: ({ gatun, params }) => touchedBySubscription(gatun, params.id),
    handle: ({ gatun, params, body }) => gatun.rotateSecret(params.id, body),
    forCustomer: ({ customer, params, body }) => customer.rotateSecret(params.id, body),
  }),
];
