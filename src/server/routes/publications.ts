import { z } from 'zod';
import { found } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import type { CohortProgress, ProbeReport, Publication, PublicationInput } from '../../topics/types.js';
import { withHeaderKey } from '../idempotency-header.js';
import * as only from '../only.js';
import { route } from '../route.js';
import * as s from '../schemas.js';
import { touchedBySubscription } from '../subscription-reach.js';
import { verdict, waitingFor } from './messages.js';

const counts = s.each([...s.messageState.options, 'skipped'], s.count);
const cohortShape = { cohort: s.text, provider: s.text, size: s.count };

const cohortProgress = s.model<CohortProgress>('CohortProgress', {
  ...cohortShape,
  counts,
  canary: z.object({ state: z.enum(['sampling', 'passed', 'held', 'none']), sent: s.count, failed: s.count }),
});

export const publication = s.model<Publication>('Publication', {
  id: s.text,
  topic: s.text,
  lane: s.lane,
  category: s.text.optional(),
  state: z.enum(['scheduled', 'sending', 'held', 'finished', 'cancelled', 'expired']),
  failed: z.literal(true).optional().describe('It has ended with failures, and was sent to nobody.'),
  cancelledBy: s.text.optional(),
  waitingFor: waitingFor.and(z.object({ provider: s.text })).optional(),
  createdAt: s.time,
  sendAt: s.time.optional(),
  sendAtLocal: s.text.optional(),
  dueAt: s.time.optional().describe('While it waits for a time: when it next falls due for anyone.'),
  expiresAt: s.time.optional(),
  size: s.count,
  counts,
  cohorts: z.array(cohortProgress),
  estimatedFinishAt: s.time.optional(),
});

const probedCohort = s.model<ProbeReport['cohorts'][number]>('ProbedCohort', {
  ...cohortShape,
  method: z.enum(['dryRun', 'send', 'skipped']),
  sampled: s.count,
  passed: z.boolean(),
  verdicts: z.array(
    z.object({ verdict, count: s.count, share: z.number(), low: z.number(), high: z.number() }),
  ),
});

async function topicOfPublication(gatun: Gatun, id: string): Promise<only.Resource[]> {
  return [only.topic(found(await gatun.getPublication(id), 'publication', id).topic)];
}

export const publicationRoutes = [
  route({
    id: 'publish',
    method: 'post',
    path: '/v1/topics/{topic}/publish',
    scope: 'send',
    summary: "Publish to a topic's subscribers",
    body: s.input<PublicationInput>('NewPublication', {
      payload: s.anyJson,
      payloads: z.record(s.text, z.unknown()).optional().describe('Replaces `payload`, by provider.'),
      attributes: s.attributes.optional(),
      lane: s.lane.optional(),
      ttl: s.duration.optional(),
      sendAt: s.instant.optional(),
      sendAtLocal: s.text
        .optional()
        .describe("A time in each subscriber's own zone, such as `2030-03-01T09:00`."),
      idempotencyKey: s.text.optional(),
      dedupe: s.dedupe.optional(),
      group: s.text.optional(),
      category: s.text.optional(),
      subscription: s.text.optional().describe('Sends it to this one alone, as a test.'),
    }),
    checkedByEngine: true,
    accepts: true,
    reply: s.acceptedReply,
    readsIdempotencyKey: true,
    touches: async ({ gatun, params, body }) => [
      only.topic(params.topic),
      ...(await touchedBySubscription(gatun, body.subscription)),
    ],
    handle: ({ gatun, c, params, body }) => gatun.publish(params.topic, withHeaderKey(c, body)),
    forCustomer: ({ customer, c, params, body }) => customer.sendTest(params.topic, withHeaderKey(c, body)),
  }),
  route({
    id: 'probe',
    method: 'post',
    path: '/v1/topics/{topic}/probe',
    scope: 'admin',
    summary: 'Sample each cohort, and report the share of each verdict',
    body: fields({ payload: s.anyJson, sample: s.count.optional() }),
    reply: s.model<ProbeReport>('ProbeReport', {
      topic: s.text,
      passed: z.boolean(),
      cohorts: z.array(probedCohort),
    }),
    touches: ({ params }) => [only.topic(params.topic)],
    handle: ({ gatun, params, body }) => gatun.probe(params.topic, body),
  }),
  route({
    id: 'listPublications',
    method: 'get',
    path: '/v1/publications',
    scope: 'read',
    summary: 'List publications',
    query: fields({
      topic: s.text.optional(),
      pending: s.flag,
      provider: s.text.optional(),
      lane: s.lane.optional(),
      ...s.pageQuery,
    }),
    reply: s.pageOf(publication),
    touches: ({ query }) => only.ifNamed(only.topic(query.topic)),
    handle: ({ gatun, caller, query }) =>
      only.visiblePage(caller, gatun.listPublications, query, (each) =>
        only.reaches(caller, only.topic(each.topic)),
      ),
  }),
  route({
    id: 'getPublication',
    method: 'get',
    path: '/v1/publications/{id}',
    scope: 'read',
    summary: "Get a publication's progress and its canary, by cohort",
    reply: publication,
    touches: ({ gatun, params }) => topicOfPublication(gatun, params.id),
    handle: async ({ gatun, params }) =>
      found(await gatun.getPublication(params.id), 'publication', params.id),
  }),
  route({
    id: 'cancelPublication',
    method: 'post',
    path: '/v1/publications/{id}/cancel',
    scope: 'admin',
    summary: 'Cancel what is left of a publication',
    reply: publication,
    touches: ({ gatun, params }) => topicOfPublication(gatun, params.id),
    handle: ({ gatun, caller, params }) => gatun.cancelPublication(params.id, { author: caller.name }),
  }),
];
