import { z } from 'zod';
import { found } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import {
  SCHEDULE_STATES,
  type ScheduleDetails,
  type ScheduleQuery,
  type ScheduleView,
  type StoredSchedule,
} from '../../schedules/types.js';
import * as only from '../only.js';
import { route } from '../route.js';
import * as s from '../schemas.js';
import { touchedBySubscription } from '../subscription-reach.js';

export const scheduleShape: s.ShapeOf<ScheduleView> = {
  name: s.text,
  stored: z.literal(true).optional(),
  group: s.text.optional(),
  cron: s.text,
  timezone: s.text,
  lane: s.lane,
  action: z.object({ kind: z.enum(['send', 'publish', 'run']), target: s.text }),
  state: z.enum(SCHEDULE_STATES),
  held: z.boolean(),
  lastError: z.object({ at: s.time, detail: s.text }).optional(),
  nextAt: s.time.optional(),
  lastAt: s.time.optional(),
  lastId: s.text.optional(),
};

/** The engine checks the other fields. */
const action = <Kind extends 'send' | 'publish' | 'run'>(target: string, description: string) =>
  z
    .looseObject({ [target]: s.text })
    .optional()
    .describe(description) as z.ZodType as z.ZodType<StoredSchedule[Kind]>;

const actions = {
  send: action<'send'>('provider', 'A message, without a lane, time or key.'),
  publish: action<'publish'>('topic', 'A publication, without a lane, time or key.'),
  run: action<'run'>('workflow', 'With `input` and `singletonKey`.'),
};

async function touchedByStored(gatun: Gatun, name: string): Promise<only.Resource[]> {
  const schedule = await gatun.getSchedule(name);
  return schedule ? [only.targetOf(schedule)] : [];
}

export const scheduleRoutes = [
  route({
    id: 'listSchedules',
    method: 'get',
    path: '/v1/schedules',
    scope: 'read',
    summary: 'List schedules, with their last and next firings',
    query: fields({ ...s.pageQuery, group: s.text.optional() }),
    reply: s.pageOf(s.model<ScheduleView>('Schedule', scheduleShape)),
    touches: () => [],
    handle: ({ gatun, caller, query }) =>
      only.visiblePage(
        caller,
        (asked: ScheduleQuery) => gatun.listSchedules(asked),
        query,
        (each) => only.reaches(caller, only.targetOf(each)),
      ),
  }),
  route({
    id: 'putSchedule',
    method: 'put',
    path: '/v1/schedules/{name}',
    scope: 'admin',
    summary: 'Create or replace a stored schedule',
    body: s.input<StoredSchedule>('NewSchedule', {
      cron: s.text,
      timezone: s.text.optional(),
      lane: s.lane,
      group: s.text.optional(),
      ...actions,
    }),
    touches: async ({ gatun, params, body: { send, publish, run } }) => [
      ...only.ifNamed(
        only.provider(send?.provider),
        only.topic(publish?.topic),
        only.workflow(run?.workflow),
      ),
      ...only.stepsOf(send ?? {}),
      ...(await touchedBySubscription(gatun, publish?.subscription)),
      ...(await touchedByStored(gatun, params.name)),
    ],
    handle: ({ gatun, params, body }) => gatun.putSchedule(params.name, body),
  }),
  route({
    id: 'getSchedule',
    method: 'get',
    path: '/v1/schedules/{name}',
    scope: 'read',
    summary: 'Get a schedule',
    reply: s.model<ScheduleDetails>('ScheduleDetails', { ...scheduleShape, ...actions }),
    conceal: (schedule) => ({ ...schedule, send: undefined, publish: undefined, run: undefined }),
    touches: ({ gatun, params }) => touchedByStored(gatun, params.name),
    handle: async ({ gatun, params }) => found(await gatun.getSchedule(params.name), 'schedule', params.name),
  }),
  route({
    id: 'deleteSchedule',
    method: 'delete',
    path: '/v1/schedules/{name}',
    scope: 'admin',
    summary: 'Delete a stored schedule',
    reply: z.object({ deleted: z.boolean() }),
    touches: ({ gatun, params }) => touchedByStored(gatun, params.name),
    handle: ({ gatun, params }) => gatun.deleteSchedule(params.name),
  }),
];
