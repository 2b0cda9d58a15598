import type { GroupSettings } from '../../adapters/settings.js';
import { found } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import * as only from '../only.js';
import { route } from '../route.js';
import * as s from '../schemas.js';

export const groupOverride = s.model<GroupSettings>('GroupOverride', s.groupSettings);

export const limitRoutes = [
  route({
    id: 'setLimit',
    method: 'put',
    path: '/v1/providers/{provider}/limit',
    scope: 'admin',
    summary: "Replace a provider's limit",
    body: fields({ limit: s.limit.nullable() }),
    touches: ({ params }) => [only.provider(params.provider)],
    handle: ({ gatun, params, body }) => gatun.setLimit(params.provider, body.limit),
  }),
  route({
    id: 'resetLimit',
    method: 'delete',
    path: '/v1/providers/{provider}/limit',
    scope: 'admin',
    summary: "Go back to the config's limit",
    touches: ({ params }) => [only.provider(params.provider)],
    handle: ({ gatun, params }) => gatun.setLimit(params.provider, null),
  }),
  route({
    id: 'getGroup',
    method: 'get',
    path: '/v1/providers/{provider}/groups/{group}',
    scope: 'read',
    summary: "Get a group's override",
    reply: groupOverride,
    touches: ({ params }) => [only.provider(params.provider)],
    handle: async ({ gatun, params }) =>
      found(await gatun.getGroup(params.provider, params.group), 'override for the group', params.group),
  }),
  route({
    id: 'setGroup',
    method: 'put',
    path: '/v1/providers/{provider}/groups/{group}',
    scope: 'admin',
    summary: "Override one group's limit, concurrency or ordering",
    body: s.input<GroupSettings>('GroupSettings', s.groupSettings),
    touches: ({ params }) => [only.provider(params.provider)],
    handle: ({ gatun, params, body }) => gatun.setGroup(params.provider, params.group, body),
  }),
  route({
    id: 'resetGroup',
    method: 'delete',
    path: '/v1/providers/{provider}/groups/{group}',
    scope: 'admin',
    summary: "Remove a group's override",
    touches: ({ params }) => [only.provider(params.provider)],
    handle: ({ gatun, params }) => gatun.setGroup(params.provider, params.group, null),
  }),
];
