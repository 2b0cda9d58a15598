import { z } from 'zod';
import type { QueueOptions } from '../../adapters/queue.js';
import { found } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import type { Received } from '../../core/index.js';
import type { StoredQueue } from '../../queues/types.js';
import * as only from '../only.js';
import { route } from '../route.js';
import * as s from '../schemas.js';

const queueOptions = s.input<QueueOptions>('QueueOptions', {
  ...s.providerSettings,
  visibility: s.duration.optional(),
  maxReceives: s.count.optional(),
  deadLetter: s.text.optional(),
  delay: s.duration.optional(),
});

const storedQueue = s.model<StoredQueue>('StoredQueue', {
  name: s.text,
  options: queueOptions,
  metadata: s.metadata,
  createdAt: s.time,
});

const received = s.model<Received>('Received', {
  id: s.text,
  receipt: s.text,
  to: s.text.optional(),
  payload: s.anyJson,
  options: s.anyJson,
  lane: s.lane,
  group: s.text.optional(),
  receives: s.count,
  firstReceivedAt: s.time,
  createdAt: s.time,
  publication: z.object({ id: s.text, topic: s.text, attributes: s.attributes }).optional(),
  subscription: z.object({ id: s.text, data: s.anyJson }).optional(),
  original: z.object({ id: s.text, queue: s.text, createdAt: s.time }).optional(),
});

const receipts = z.array(s.text, 'give a list of receipts');
const stood = z.array(z.boolean()).describe('For each receipt, whether it still stood for its message.');

export const queueRoutes = [
  route({
    id: 'receive',
    method: 'post',
    path: '/v1/queues/{queue}/receive',
    scope: 'consume',
    summary: 'Pull messages, waiting for the first if need be',
    body: fields({
      max: s.count.optional().describe('Default 1.'),
      wait: s.wait.optional().describe('Default 0, five minutes at most.'),
      visibility: s.duration.optional(),
    }),
    reply: z.object({ messages: z.array(received) }),
    touches: ({ params }) => [only.provider(params.queue)],
    handle: async ({ gatun, waits, c, params, body }) => ({
      messages: await waits.hold(c.req.raw, (signal) => gatun.receive(params.queue, { ...body, signal })),
    }),
  }),
  route({
    id: 'ack',
    method: 'post',
    path: '/v1/queues/{queue}/ack',
    scope: 'consume',
    summary: 'Finish received messages',
    body: fields({ receipts }),
    reply: z.object({ acked: stood }),
    touches: ({ params }) => [only.provider(params.queue)],
    handle: async ({ gatun, params, body }) => ({ acked: await gatun.ack(params.queue, body.receipts) }),
  }),
  route({
    id: 'extend',
    method: 'post',
    path: '/v1/queues/{queue}/extend',
    scope: 'consume',
    summary: 'Hide received messages for longer, or with zero give them back',
    body: fields({ receipts, visibility: s.duration }),
    reply: z.object({ extended: stood }),
    touches: ({ params }) => [only.provider(params.queue)],
    handle: async ({ gatun, params, body }) => ({
      extended: await gatun.extend(params.queue, body.receipts, body.visibility),
    }),
  }),
  route({
    id: 'countQueue',
    method: 'get',
    path: '/v1/queues/{queue}/count',
    scope: 'read',
    summary: 'Count the messages in a queue',
    reply: s.each(['ready', 'delayed', 'pulled'], s.count),
    touches: ({ params }) => [only.provider(params.queue)],
    handle: ({ gatun, params }) => gatun.countQueue(params.queue),
  }),
  route({
    id: 'purgeQueue',
    method: 'post',
    path: '/v1/queues/{queue}/purge',
    scope: 'admin',
    summary: 'Cancel everything in a queue, received or not',
    reply: z.object({ cancelled: s.count }),
    touches: ({ params }) => [only.provider(params.queue)],
    handle: ({ gatun, params }) => gatun.purgeQueue(params.queue),
  }),
  route({
    id: 'redrive',
    method: 'post',
    path: '/v1/queues/{queue}/redrive',
    scope: 'admin',
    summary: "Move a dead-letter queue's messages back to where they failed, or to another queue",
    body: fields({ to: s.text.optional().describe('Default: the queue in which each message failed.') }),
    reply: s.each(['moved', 'left'], s.count),
    // With no `to`, the messages could go to any queue.
    touches: ({ params, body }) => [only.provider(params.queue), only.provider(body.to)],
    handle: ({ gatun, params, body }) => gatun.redrive(params.queue, body),
  }),
  route({
    id: 'listQueues',
    method: 'get',
    path: '/v1/queues',
    scope: 'read',
    summary: 'List the queues that are stored in the database',
    reply: z.object({ items: z.array(storedQueue) }),
    touches: () => [],
    handle: async ({ gatun, caller }) => ({
      items: (await gatun.listQueues()).filter(({ name }) => only.reaches(caller, only.provider(name))),
    }),
  }),
  route({
    id: 'putQueue',
    method: 'put',
    path: '/v1/queues/{queue}',
    scope: 'admin',
    summary: 'Create or replace a stored queue',
    body: fields({ options: queueOptions.optional(), metadata: s.metadata.optional() }),
    touches: ({ params, body }) =>
      only.ifNamed(only.provider(params.queue), only.provider(body.options?.deadLetter)),
    handle: ({ gatun, params, body }) => gatun.putQueue(params.queue, body.options, body.metadata),
  }),
  route({
    id: 'getQueue',
    method: 'get',
    path: '/v1/queues/{queue}',
    scope: 'read',
    summary: 'Get a stored queue',
    reply: storedQueue,
    touches: ({ params }) => [only.provider(params.queue)],
    handle: async ({ gatun, params }) =>
      found(await gatun.getQueue(params.queue), 'stored queue', params.queue),
  }),
  route({
    id: 'deleteQueue',
    method: 'delete',
    path: '/v1/queues/{queue}',
    scope: 'admin',
    summary: 'Delete a stored queue, and cancel what waits in it',
    touches: ({ params }) => [only.provider(params.queue)],
    handle: ({ gatun, params }) => gatun.deleteQueue(params.queue),
  }),
];
