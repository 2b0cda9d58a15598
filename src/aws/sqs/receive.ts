import { hash } from 'node:crypto';
import { z } from 'zod';
import { GatunError } from '../../basics/errors.js';
import { toUuid } from '../../basics/ids.js';
import { SECOND } from '../../basics/time.js';
import { fields } from '../../basics/validate.js';
import type { Received } from '../../core/index.js';
import { withoutUnset } from '../attribute-values.js';
import { entriesSchema, runBatch } from '../batch.js';
import { AwsError } from '../errors.js';
import { sequenceNumber } from '../fifo.js';
import { isBinary, type MessageAttributes, md5OfAttributes } from '../message-attributes.js';
import { isFifo, type Names } from '../names.js';
import { type Action, action } from '../service.js';
import { isHttp, snsOf, toNotification, toText } from '../sns/notification.js';
import { MAX_VISIBILITY, MAX_WAIT } from './queue-attributes.js';
import { findQueue, queueUrl } from './queues.js';
import { type SqsOptions, sqsOptionsOf } from './send.js';

const visibility = z.int().min(0).max(MAX_VISIBILITY);
const nameList = z.array(z.string()).default([]);

const receiveSchema = fields({
  QueueUrl: queueUrl,
  MaxNumberOfMessages: z.int().min(1).max(10).default(1),
  WaitTimeSeconds: z.int().min(0).max(MAX_WAIT).optional(),
  VisibilityTimeout: visibility.optional(),
  AttributeNames: nameList,
  MessageSystemAttributeNames: nameList,
  MessageAttributeNames: nameList,
  ReceiveRequestAttemptId: z.string().optional(),
});

/** The message may have come through SQS, through SNS or through Gatun's own API. */
function contentOf({
  payload,
  options,
  publication,
  subscription,
  createdAt,
  original,
}: Received): SqsOptions & { body: string } {
  if (publication)
    return toNotification({
      payload,
      publication,
      subscription,
      createdAt: original?.createdAt ?? createdAt,
    });
  return { ...sqsOptionsOf(options), body: toText(payload) };
}

function toMessage(received: Received, request: z.output<typeof receiveSchema>, names: Names) {
  const { receipt, receives, firstReceivedAt, group, original } = received;
  const { id, createdAt } = original ?? received;
  const {
    body,
    attributes = {},
    senderId = names.accountId,
    deduplicationId,
    traceHeader,
  } = contentOf(received);
  const system = withoutUnset({
    SenderId: senderId,
    SentTimestamp: Date.parse(createdAt),
    ApproximateReceiveCount: receives,
    ApproximateFirstReceiveTimestamp: Date.parse(firstReceivedAt),
    MessageGroupId: group,
    MessageDeduplicationId: deduplicationId,
    SequenceNumber: isFifo(request.QueueUrl) ? sequenceNumber('msg', id) : undefined,
    AWSTraceHeader: traceHeader,
    DeadLetterQueueSourceArn:
      original && !isHttp(snsOf(received.subscription)) ? names.queueArn(original.queue) : undefined,
  });
  const chosen = pick(attributes, request.MessageAttributeNames);
  return {
    MessageId: toUuid(id),
    ReceiptHandle: receipt,
    Body: body,
    MD5OfBody: hash('md5', body),
    Attributes: pick(system, [...request.AttributeNames, ...request.MessageSystemAttributeNames]),
    MessageAttributes: chosen && toWire(chosen),
    MD5OfMessageAttributes: chosen && md5OfAttributes(chosen),
  };
}

/** Undefined if the patterns, such as `All` or `order.*`, match nothing. */
function pick<Value>(
  all: Record<string, Value>,
  patterns: readonly string[],
): Record<string, Value> | undefined {
  const matches = (name: string, pattern: string) =>
    pattern === 'All' ||
    pattern === name ||
    (pattern.endsWith('*') && name.startsWith(pattern.replace(/\.?\*$/, '')));
  const entries = Object.entries(all).filter(([name]) => patterns.some((pattern) => matches(name, pattern)));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function toWire(attributes: MessageAttributes): object {
  const entries = Object.entries(attributes).map(([name, { Type, Value }]) => [
    name,
    { DataType: Type, [isBinary(Type) ? 'BinaryValue' : 'StringValue']: Value },
  ]);
  return Object.fromEntries(entries);
}

function refuseHandle(error: unknown): never {
  if (!(error instanceof GatunError && error.field?.startsWith('receipts'))) throw error;
  throw new AwsError('ReceiptHandleIsInvalid', 'That is not the receipt handle of a received message.');
}

/** As on AWS, deleting with a handle that a later receive has replaced succeeds and removes nothing. */
const deleter = (queue: string) =>
  action(fields({ ReceiptHandle: z.string() }), async ({ gatun }, { ReceiptHandle }) => {
    await gatun.ack(queue, [ReceiptHandle]).catch(refuseHandle);
    return undefined;
  });

const extender = (queue: string) =>
  action(fields({ ReceiptHandle: z.string(), VisibilityTimeout: visibility }), async ({ gatun }, input) => {
    const [stood] = await gatun
      .extend(queue, [input.ReceiptHandle], input.VisibilityTimeout * SECOND)
      .catch(refuseHandle);
    if (!stood)
      throw new AwsError('MessageNotInflight', 'The message is no longer hidden under this receipt handle.');
    return undefined;
  });

const single = (actionFor: (queue: string) => Action) =>
  action(z.looseObject({ QueueUrl: queueUrl }), (context, { QueueUrl: name, ...entry }) =>
    actionFor(name)(context, entry),
  );

const batch = (actionFor: (queue: string) => Action) =>
  action(
    fields({ QueueUrl: queueUrl, Entries: entriesSchema }),
    async (context, { QueueUrl: name, Entries }) => {
      const result = await runBatch(context, Entries, actionFor(name));
      // A missing queue fails the request as a whole.
      if (result.Successful.length === 0) await findQueue(context.gatun, name);
      return result;
    },
  );

export const receiveActions = {
  ReceiveMessage: action(receiveSchema, async ({ gatun, names, hold }, request) => {
    const { QueueUrl: name, MaxNumberOfMessages: max, WaitTimeSeconds, VisibilityTimeout } = request;
    const wait =
      SECOND *
      (WaitTimeSeconds ?? Number((await findQueue(gatun, name)).metadata.ReceiveMessageWaitTimeSeconds ?? 0));
    const visibility = VisibilityTimeout && VisibilityTimeout * SECOND;
    const received = await hold((signal) =>
      // A poll that a stopping server cuts short is an empty one, and the client simply polls again.
      gatun.receive(name, { max, wait, visibility, runs: isFifo(name), signal }).catch((error: unknown) => {
        if (signal.aborted) return [];
        throw error;
      }),
    );
    return {
      Messages: received.length > 0 ? received.map((each) => toMessage(each, request, names)) : undefined,
    };
  }),
  DeleteMessage: single(deleter),
  DeleteMessageBatch: batch(deleter),
  ChangeMessageVisibility: single(extender),
  ChangeMessageVisibilityBatch: batch(extender),
};
