import { z } from 'zod';
import { RECEIPT_VERDICTS, VERDICTS } from '../../adapters/adapter.js';
import { found } from '../../basics/errors.js';
import { fields } from '../../basics/validate.js';
import { type Attempt, FAILURE_CAUSES, type Receipt } from '../../core/index.js';
import type { Gatun } from '../../engine/types.js';
import type {
  AddressedMessage,
  DigestOptions,
  FallbackStep,
  MessageFilter,
  MessageSummary,
  MessageView,
  ReplayFilter,
} from '../../messages/types.js';
import type { WaitingFor } from '../../status/types.js';
import type { Caller } from '../access.js';
import { concealMessage } from '../conceal.js';
import { withHeaderKey } from '../idempotency-header.js';
import * as only from '../only.js';
import { HttpError } from '../problems.js';
import { route } from '../route.js';
import * as s from '../schemas.js';
import { touchedBySubscription } from '../subscription-reach.js';
import { hold } from './holds.js';

const MAX_BATCH = 10_000;

export const verdict = z.enum(VERDICTS).meta({ id: 'Verdict' });
const cause = z.enum(FAILURE_CAUSES).meta({ id: 'FailureCause' });

const fallbackStep = s.input<FallbackStep>('FallbackStep', {
  provider: s.text,
  to: s.text.optional(),
  payload: s.anyJson,
  options: s.anyJson,
  cost: s.cost.optional(),
  ...s.stepOptions,
});

type NewMessage = Omit<AddressedMessage, 'digest'> & { digest?: DigestOptions };

const newMessage = s.input<NewMessage>('NewMessage', {
  provider: s.text,
  to: s.text.optional(),
  payload: s.anyJson,
  lane: s.lane.optional(),
  ttl: s.duration.optional(),
  sendAt: s.instant.optional(),
  idempotencyKey: s.text.optional(),
  dedupe: s.dedupe.optional(),
  group: s.text.optional(),
  replaceKey: s.text.optional(),
  digest: fields({ key: s.text.optional(), for: s.duration, max: s.count.optional() }).optional(),
  category: s.text.optional(),
  timezone: s.text.optional(),
  cost: s.cost.optional(),
  fallback: z.array(fallbackStep).optional(),
  options: s.anyJson,
});

export const waitingFor = s.model<WaitingFor>('WaitingFor', {
  reason: z.enum([
    'hold',
    'storage',
    'worker',
    'consumer',
    'sendAt',
    'backoff',
    'throttled',
    'breaker',
    'limit',
    'concurrency',
    'order',
    'receipt',
    'digest',
    'hours',
    'turn',
  ]),
  detail: s.text,
  until: s.time.optional(),
  holdId: s.text.optional(),
  stopId: s.text.optional(),
  quota: s.text.optional(),
});

export const summaryShape: s.ShapeOf<MessageSummary> = {
  id: s.text,
  provider: s.text,
  to: s.text.optional(),
  lane: s.lane,
  group: s.text.optional(),
  state: s.messageState,
  cause: cause.optional(),
  undelivered: z.literal(true).optional().describe('A receipt has said that it did not arrive.'),
  detail: s.text.optional(),
  createdAt: s.time,
  dueAt: s.time,
  expiresAt: s.time.optional(),
  finishedAt: s.time.optional(),
  publicationId: s.text.optional(),
  subscription: s.text.optional(),
  runId: s.text.optional(),
  replaceKey: s.text.optional(),
  resendOf: s.text.optional(),
};

const attempt = s.model<Attempt>('Attempt', {
  provider: s.text,
  startedAt: s.time,
  duration: z.number().describe('Milliseconds.'),
  verdict,
  code: s.text.optional(),
  detail: s.text.optional(),
  reply: s.text.optional().describe('The first 2 KB of its body. It counts as a payload.'),
});

const receiptShape = {
  status: s.text,
  code: s.text.optional(),
  verdict: z.enum(RECEIPT_VERDICTS).optional(),
  optOut: z.boolean().optional(),
  provider: s.text.optional(),
};

export const messageShape: s.ShapeOf<MessageView> = {
  ...summaryShape,
  cost: s.count,
  units: s.units.optional(),
  category: s.text.optional(),
  digestId: s.text.optional(),
  payload: s.anyJson,
  result: s.anyJson,
  erased: z.boolean().optional(),
  sealed: z.boolean().optional().describe('The server has no key for its payload or result.'),
  fellBackFrom: z.array(z.object({ provider: s.text, cause: cause.optional() })).optional(),
  attempts: z.array(attempt),
  receipts: z.array(s.model<Receipt>('Receipt', { ...receiptShape, receivedAt: s.time })).optional(),
  waitingFor: waitingFor.optional(),
  expiredUnder: hold.optional(),
};

const message = s.model<MessageView>('Message', messageShape);

const filterShape: s.ShapeOf<MessageFilter> = {
  provider: s.text.optional(),
  lane: s.lane.optional(),
  group: s.text.optional(),
  cause: cause.optional(),
  publicationId: s.text.optional(),
};
const { cause: _, ...backlogShape } = filterShape;
const namingShape = { to: s.text.optional(), replaceKey: s.text.optional() };
const replayShape: s.ShapeOf<ReplayFilter> = {
  ...filterShape,
  subscription: s.text.optional(),
  since: s.instant.optional(),
};

const cancelled = z.object({ cancelled: s.count });
const replayed = z.object({
  replayed: s.count,
  suppressed: s.count.optional().describe('Left as they are, until their addresses are restored.'),
});

/** The message is not checked yet, and may be any JSON. */
function providersOf(message: AddressedMessage): only.Resource[] {
  return [only.provider(message?.provider), ...only.stepsOf(message)];
}

type Origin = Pick<MessageSummary, 'publicationId' | 'runId'>;

/** The topic or workflow that a message comes from. One that is no longer known is beyond every narrowed key. */
async function originOf(gatun: Gatun, { publicationId, runId }: Origin): Promise<only.Resource[]> {
  const origin: only.Resource[] = [];
  if (publicationId !== undefined)
    origin.push(only.topic((await gatun.getPublication(publicationId))?.topic));
  if (runId !== undefined) origin.push(only.workflow((await gatun.getRun(runId))?.workflow));
  return origin;
}

async function ownersOfMessage(gatun: Gatun, id: string): Promise<only.Resource[]> {
  const message = found(await gatun.get(id), 'message', id);
  return [only.provider(message.provider), ...(await originOf(gatun, message))];
}

/** For one list, in which many messages share a publication or a run. */
export function visibleTo(gatun: Gatun, caller: Caller): (message: MessageSummary) => Promise<boolean> {
  const origins = new Map<string, only.Resource[]>();
  return async (message) => {
    if (!only.reaches(caller, only.provider(message.provider))) return false;
    const key = `${message.publicationId} ${message.runId}`;
    const origin = origins.get(key) ?? (await originOf(gatun, message));
    origins.set(key, origin);
    return origin.every((resource) => only.reaches(caller, resource));
  };
}

async function namedBy(gatun: Gatun, filter: ReplayFilter): Promise<only.Resource[]> {
  return [
    ...only.ifNamed(only.provider(filter.provider)),
    ...(await originOf(gatun, filter)),
    ...(await touchedBySubscription(gatun, filter.subscription)),
  ];
}

/** Any topic or workflow may send through a provider, so a provider does not keep a filter within a key's reach. */
function boundsOf(gatun: Gatun, filter: ReplayFilter): Promise<only.Resource[]> {
  if ((filter.publicationId ?? filter.subscription) !== undefined) return namedBy(gatun, filter);
  throw new HttpError(
    'forbidden',
    "A key with `only` must give a publicationId or, to replay, a subscription, or name messages by id: this filter could match other topics' and workflows' messages.",
  );
}

export const messageRoutes = [
  route({
    id: 'send',
    method: 'post',
    path: '/v1/messages',
    scope: 'send',
    summary: 'Send a message',
    body: newMessage,
    checkedByEngine: true,
    accepts: true,
    reply: s.acceptedReply,
    readsIdempotencyKey: true,
    touches: ({ body }) => providersOf(body),
    handle: ({ gatun, c, body: { provider, ...message } }) => gatun.send(provider, withHeaderKey(c, message)),
  }),
  route({
    id: 'sendBatch',
    method: 'post',
    path: '/v1/messages/batch',
    scope: 'send',
    summary: 'Send up to 10,000 messages, all or none',
    body: fields({
      messages: z
        .custom<AddressedMessage[]>(
          (messages) => Array.isArray(messages) && messages.length <= MAX_BATCH,
          'give a list of up to 10,000 messages',
        )
        .meta({ type: 'array', maxItems: MAX_BATCH, items: { $ref: '#/components/schemas/NewMessage' } }),
    }),
    accepts: true,
    reply: z.object({ ids: z.array(s.text), duplicates: z.array(z.int()).optional() }),
    readsIdempotencyKey: true,
    touches: ({ body }) => body.messages.flatMap(providersOf),
    handle: ({ gatun, c, body }) =>
      gatun.sendBatch(body.messages.map((message, index) => withHeaderKey(c, message, ` #${index}`))),
  }),
  route({
    id: 'call',
    method: 'post',
    path: '/v1/messages/call',
    scope: 'send',
    summary: 'Send a message and wait for its result, or cancel it if `wait` ends first and it has no key',
    query: s.waitQuery,
    holdsBody: true,
    body: newMessage,
    checkedByEngine: true,
    reply: z.object({ result: s.anyJson }),
    readsIdempotencyKey: true,
    touches: ({ body }) => providersOf(body),
    handle: async ({ gatun, waits, c, query, body: { provider, ...message } }) => ({
      result: await waits.hold(
        c.req.raw,
        (signal) => gatun.call(provider, withHeaderKey(c, message), { signal }),
        query.wait,
      ),
    }),
  }),
  route({
    id: 'listMessages',
    method: 'get',
    path: '/v1/messages',
    scope: 'read',
    summary: 'List messages, newest first',
    query: fields({
      ...replayShape,
      since: s.instantParameter.optional(),
      until: s.instantParameter.optional(),
      state: s.messageState.optional(),
      ...namingShape,
      ...s.pageQuery,
    }),
    reply: s.pageOf(s.model<MessageSummary>('MessageSummary', summaryShape)),
    touches: ({ gatun, query }) => namedBy(gatun, query),
    handle: ({ gatun, caller, query }) =>
      only.visiblePage(caller, gatun.listMessages, query, visibleTo(gatun, caller)),
    forCustomer: ({ customer, query }) => customer.listMessages(query),
  }),
  route({
    id: 'getMessage',
    method: 'get',
    path: '/v1/messages/{id}',
    scope: 'read',
    summary: 'Get a message, its attempts and what it waits for',
    reply: message,
    conceal: concealMessage,
    touches: ({ gatun, params }) => ownersOfMessage(gatun, params.id),
    handle: async ({ gatun, params }) => found(await gatun.get(params.id), 'message', params.id),
    forCustomer: ({ customer, params }) => customer.getMessage(params.id),
  }),
  route({
    id: 'cancelMessage',
    method: 'post',
    path: '/v1/messages/{id}/cancel',
    scope: 'admin',
    summary: 'Cancel a waiting message',
    reply: cancelled,
    touches: ({ gatun, params }) => ownersOfMessage(gatun, params.id),
    handle: ({ gatun, caller, params }) => gatun.cancel(params.id, { author: caller.name }),
  }),
  route({
    id: 'cancelMessages',
    method: 'post',
    path: '/v1/messages/cancel',
    scope: 'admin',
    summary: 'Cancel the waiting messages that match at least one field',
    body: fields({ ...backlogShape, ...namingShape }),
    reply: cancelled,
    touches: ({ gatun, body }) => boundsOf(gatun, body),
    handle: ({ gatun, caller, body }) => gatun.cancel(body, { author: caller.name }),
  }),
  route({
    id: 'replayMessage',
    method: 'post',
    path: '/v1/messages/{id}/replay',
    scope: 'admin',
    summary: 'Queue a failed message again',
    reply: replayed,
    touches: ({ gatun, params }) => ownersOfMessage(gatun, params.id),
    handle: ({ gatun, params }) => gatun.replay(params.id),
    forCustomer: ({ customer, params }) => customer.replay(params.id),
  }),
  route({
    id: 'resendMessage',
    method: 'post',
    path: '/v1/messages/{id}/resend',
    scope: 'admin',
    summary: 'Send a message again as a new one, with the same webhook-id',
    accepts: true,
    reply: s.idReply,
    touches: ({ gatun, params }) => ownersOfMessage(gatun, params.id),
    handle: ({ gatun, params }) => gatun.resend(params.id),
    forCustomer: ({ customer, params }) => customer.resend(params.id),
  }),
  route({
    id: 'replayMessages',
    method: 'post',
    path: '/v1/messages/replay',
    scope: 'admin',
    summary: 'Queue again the failed messages that match at least one field',
    body: fields(replayShape),
    reply: replayed,
    touches: ({ gatun, body }) => boundsOf(gatun, body),
    handle: ({ gatun, body }) => gatun.replay(body),
    forCustomer: ({ customer, body }) => customer.replay(body),
  }),
  route({
    id: 'addReceipt',
    method: 'post',
    path: '/v1/messages/{id}/receipts',
    scope: 'send',
    summary: 'Record what the provider later said of a message',
    body: fields(receiptShape),
    touches: async ({ gatun, params, body }) => [
      ...(await ownersOfMessage(gatun, params.id)),
      ...only.ifNamed(only.provider(body.provider)),
    ],
    handle: ({ gatun, params, body }) => gatun.addReceipt(params.id, body),
  }),
];
