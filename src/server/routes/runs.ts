import { z } from 'zod';
import { found } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import {
  RUN_STATES,
  type RunOptions,
  type RunSummary,
  type RunView,
  type StepView,
} from '../../workflows/types.js';
import { withHeaderKey } from '../idempotency-header.js';
import { route } from '../route.js';
import * as s from '../schemas.js';

const runState = z.enum(RUN_STATES).meta({ id: 'RunState' });

const summaryShape: s.ShapeOf<RunSummary> = {
  id: s.text,
  workflow: s.text,
  state: runState,
  lane: s.lane,
  group: s.text.optional(),
  createdAt: s.time,
  finishedAt: s.time.optional(),
  error: s.text.optional(),
  parentId: s.text.optional(),
};

const step = s.model<StepView>('Step', {
  name: s.text,
  kind: z.enum(['fetch', 'call', 'send', 'publish', 'step', 'sleep', 'value', 'child', 'callback']),
  state: z.enum(['waiting', 'completed', 'failed']),
  startedAt: s.time,
  finishedAt: s.time.optional(),
  error: s.text.optional(),
  targetId: s.text.optional(),
});

export const runRoutes = [
  route({
    id: 'startRun',
    method: 'post',
    path: '/v1/runs',
    scope: 'send',
    summary: 'Start a run of a workflow',
    body: s.input<Omit<RunOptions, 'transaction'> & { workflow: string; input?: unknown }>('NewRun', {
      workflow: s.text,
      input: s.anyJson,
      lane: s.lane.optional(),
      group: s.text.optional(),
      startAt: s.instant.optional(),
      idempotencyKey: s.text.optional(),
      singletonKey: s.text.optional(),
    }),
    accepts: true,
    reply: s.idReply,
    handle: async ({ gatun, c, body: { workflow, input, ...options } }) => ({
      id: (await gatun.startRun(workflow, input, withHeaderKey(c, options))).id,
    }),
  }),
  route({
    id: 'listRuns',
    method: 'get',
    path: '/v1/runs',
    scope: 'read',
    summary: 'List runs',
    query: fields({ workflow: s.text.optional(), state: runState.optional(), ...s.pageQuery }),
    reply: s.pageOf(s.model<RunSummary>('RunSummary', summaryShape)),
    handle: ({ gatun, query }) => gatun.listRuns(query),
  }),
  route({
    id: 'getRun',
    method: 'get',
    path: '/v1/runs/{id}',
    scope: 'read',
    summary: 'Get a run and its steps',
    reply: s.model<RunView>('Run', {
      ...summaryShape,
      input: s.anyJson,
      output: s.anyJson,
      steps: z.array(step),
    }),
    holdsRunValues: true,
    conceal: (view) => ({ ...view, input: undefined, output: undefined }),
    handle: async ({ gatun, params }) => found(await gatun.getRun(params.id), 'run', params.id),
  }),
  route({
    id: 'awaitRun',
    method: 'get',
    path: '/v1/runs/{id}/result',
    scope: 'send',
    summary: "Wait for a run's output",
    query: s.waitQuery,
    reply: z.object({ output: s.anyJson }),
    holdsRunValues: true,
    handle: async ({ gatun, waits, c, params, query }) => ({
      output: await waits.hold(c.req.raw, (signal) => gatun.run(params.id).result({ signal }), query.wait),
    }),
  }),
  route({
    id: 'cancelRun',
    method: 'post',
    path: '/v1/runs/{id}/cancel',
    scope: 'admin',
    summary: 'Cancel a run',
    reply: z.object({ cancelled: z.boolean() }),
    handle: ({ gatun, params }) => gatun.cancelRun(params.id),
  }),
  route({
    id: 'retryRun',
    method: 'post',
    path: '/v1/runs/{id}/retry',
    scope: 'admin',
    summary: 'Go on with a failed or parked run',
    body: fields({ force: z.boolean().optional().describe('Retry even if equal steps could be mixed up.') }),
    reply: z.object({ retried: z.boolean(), step: z.string().optional() }),
    handle: ({ gatun, params, body }) => gatun.retryRun(params.id, body),
  }),
  route({
    id: 'completeCallback',
    method: 'post',
    path: '/v1/callbacks/{id}',
    scope: 'send',
    summary: 'Complete a callback that a run waits for, with the body as its value',
    body: s.anyJson,
    handle: ({ gatun, params, body }) => gatun.completeCallback(params.id, body),
  }),
];
