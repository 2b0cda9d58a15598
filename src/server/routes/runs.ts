import { z } from 'zod';
import { found } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import {
  type Retried,
  RUN_STATES,
  type RunOptions,
  type RunSummary,
  type RunView,
  type RunWait,
  type SignalOptions,
  type SingletonRun,
  STEP_KINDS,
  type StepView,
} from '../../workflows/types.js';
import { withHeaderKey } from '../idempotency-header.js';
import * as only from '../only.js';
import { route } from '../route.js';
import * as s from '../schemas.js';

/** Storing a run's value takes several times the memory that storing a payload does. */
const MAX_RUN_VALUES = 500_000;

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
  number: s.count,
  name: s.text,
  kind: z.enum(STEP_KINDS),
  item: z.array(s.text).optional(),
  replaced: z.boolean().optional(),
  until: s.time.optional(),
  state: z.enum(['waiting', 'completed', 'failed']),
  startedAt: s.time,
  finishedAt: s.time.optional(),
  error: s.text.optional(),
  targetId: s.text.optional(),
});

const wait = s.model<RunWait>('RunWait', {
  reason: z.enum(['worker', 'hold', 'startAt', 'maxActive', 'step']),
  detail: s.text,
  until: s.time.optional(),
});

const cancelled = z.object({ cancelled: z.boolean() });

async function workflowOfRun(gatun: Gatun, id: string): Promise<only.Resource[]> {
  return [only.workflow(found(await gatun.getRun(id), 'run', id).workflow)];
}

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
    maxValues: MAX_RUN_VALUES,
    accepts: true,
    reply: s.idReply,
    readsIdempotencyKey: true,
    touches: ({ body }) => [only.workflow(body.workflow)],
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
    query: fields({
      workflow: s.text.optional(),
      group: s.text.optional(),
      state: runState.optional(),
      ...s.pageQuery,
    }),
    reply: s.pageOf(s.model<RunSummary>('RunSummary', summaryShape)),
    touches: ({ query }) => only.ifNamed(only.workflow(query.workflow)),
    handle: ({ gatun, caller, query }) =>
      only.visiblePage(caller, gatun.listRuns, query, (each) =>
        only.reaches(caller, only.workflow(each.workflow)),
      ),
  }),
  route({
    id: 'getRun',
    method: 'get',
    path: '/v1/runs/{id}',
    scope: 'read',
    summary: 'Get a run and its steps',
    reply: s.model<RunView>('Run', {
      ...summaryShape,
      waitingFor: wait.optional(),
      sealed: z.boolean().optional().describe('The server has no key for its input or output.'),
      input: s.anyJson,
      output: s.anyJson,
      steps: z.array(step),
    }),
    holdsRunValues: true,
    conceal: (view) => ({ ...view, input: undefined, output: undefined }),
    touches: ({ gatun, params }) => workflowOfRun(gatun, params.id),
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
    touches: ({ gatun, params }) => workflowOfRun(gatun, params.id),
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
    reply: cancelled,
    touches: ({ gatun, params }) => workflowOfRun(gatun, params.id),
    handle: ({ gatun, params }) => gatun.cancelRun(params.id),
  }),
  route({
    id: 'cancelSingletonRun',
    method: 'post',
    path: '/v1/runs/cancel',
    scope: 'admin',
    summary: 'Cancel the unfinished run that has a singleton key',
    body: s.input<SingletonRun>('SingletonRun', { workflow: s.text, singletonKey: s.text }),
    reply: cancelled,
    touches: ({ body }) => [only.workflow(body.workflow)],
    handle: ({ gatun, body }) => gatun.cancelRun(body),
  }),
  route({
    id: 'retryRun',
    method: 'post',
    path: '/v1/runs/{id}/retry',
    scope: 'admin',
    summary: 'Go on with a failed or parked run',
    body: fields({
      from: z
        .union([s.text, z.int()])
        .optional()
        .describe("A step's name or number. It and what follows are made again."),
    }),
    reply: s.model<Retried>('Retried', {
      retried: z.boolean(),
      step: s.text.optional(),
      reason: s.text.optional(),
    }),
    touches: ({ gatun, params }) => workflowOfRun(gatun, params.id),
    handle: ({ gatun, params, body }) => gatun.retryRun(params.id, body),
  }),
  route({
    id: 'signal',
    method: 'post',
    path: '/v1/signals',
    scope: 'send',
    summary: 'Give a value to the runs that wait for a key, now or later',
    body: s.input<Omit<SignalOptions, 'transaction'> & { key: string; value?: unknown }>('NewSignal', {
      key: s.text,
      value: s.anyJson,
      group: s.text.optional(),
      workflow: s.text.optional(),
      idempotencyKey: s.text.optional(),
    }),
    maxValues: MAX_RUN_VALUES,
    readsIdempotencyKey: true,
    touches: ({ body }) => [only.workflow(body.workflow)],
    handle: ({ gatun, c, body: { key, value, ...options } }) =>
      gatun.signal(key, value, withHeaderKey(c, options)),
  }),
  route({
    id: 'completeCallback',
    method: 'post',
    path: '/v1/callbacks/{id}',
    scope: 'send',
    summary: 'Complete a callback that a run waits for, with the body as its value',
    body: s.anyJson,
    maxValues: MAX_RUN_VALUES,
    touches: async ({ gatun, params }) => [only.workflow((await gatun.getCallback(params.id))?.workflow)],
    handle: ({ gatun, params, body }) => gatun.completeCallback(params.id, body),
  }),
];
