import { z } from 'zod';
import { fields } from '../../basics/validate.js';
import type { Suppression } from '../../core/index.js';
import type { Caller } from '../access.js';
import * as only from '../only.js';
import { route } from '../route.js';
import * as s from '../schemas.js';

const kind = z.enum(['gone', 'suspect', 'optOut']);

export const suppression = s.model<Suppression>('Suppression', {
  provider: s.text,
  to: s.text,
  erased: z.boolean().optional().describe('The address has been erased, and `to` is its hash.'),
  group: s.text.optional(),
  category: s.text.optional(),
  topic: s.text.optional(),
  subscription: s.text.optional(),
  kind,
  detail: s.text.optional(),
  createdAt: s.time,
  until: s.time.optional(),
});

export function seesSuppression(caller: Caller, { provider, topic }: Suppression): boolean {
  return [only.provider(provider), ...only.ifNamed(only.topic(topic))].every((each) =>
    only.reaches(caller, each),
  );
}

export const suppressionRoutes = [
  route({
    id: 'listSuppressions',
    method: 'get',
    path: '/v1/suppressions',
    scope: 'read',
    summary: 'List the addresses that are skipped',
    query: fields({
      provider: s.text.optional(),
      to: s.text.optional(),
      kind: kind.optional(),
      ...s.pageQuery,
    }),
    reply: s.pageOf(suppression),
    touches: ({ query }) => only.ifNamed(only.provider(query.provider)),
    handle: ({ gatun, caller, query }) =>
      only.visiblePage(caller, gatun.listSuppressions, query, (each) => seesSuppression(caller, each)),
  }),
  route({
    id: 'restore',
    method: 'post',
    path: '/v1/suppressions/restore',
    scope: 'admin',
    summary: "Send to one address, or all of a provider's, again",
    body: fields({
      provider: s.text,
      to: s.text.optional(),
      group: s.text.nullish().describe('With `null`, only the one that has no group.'),
      category: s.text.optional(),
      topic: s.text.optional(),
      subscription: s.text.optional(),
      optedIn: z.boolean().optional().describe('The person asked to lift their own opt-out.'),
    }),
    reply: z.object({ restored: s.count }),
    touches: ({ body }) => [only.provider(body.provider), ...only.ifNamed(only.topic(body.topic))],
    handle: ({ gatun, body }) => gatun.restore(body),
  }),
  route({
    id: 'suppress',
    method: 'post',
    path: '/v1/suppressions',
    scope: 'send',
    summary: 'Record that an address is dead',
    body: fields({ provider: s.text, to: s.text, group: s.text.optional(), detail: s.text.optional() }),
    touches: ({ body }) => [only.provider(body.provider)],
    handle: ({ gatun, body }) => gatun.suppress(body),
  }),
  route({
    id: 'optOut',
    method: 'post',
    path: '/v1/suppressions/opt-out',
    scope: 'send',
    summary: 'Record that a person wants no more messages through a provider, or none in a group or category',
    body: fields({
      provider: s.text,
      to: s.text,
      group: s.text.optional(),
      category: s.text.optional(),
      detail: s.text.optional(),
    }),
    touches: ({ body }) => [only.provider(body.provider)],
    handle: ({ gatun, body }) => gatun.optOut(body),
  }),
];
