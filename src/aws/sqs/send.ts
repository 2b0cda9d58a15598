import { hash } from 'node:crypto';
import { z } from 'zod';
import { sum } from '../../basics/collections.js';
import { invalid } from '../../basics/errors.js';
import { toUuid } from '../../basics/ids.js';
import { SECOND } from '../../basics/time.js';
import { fields } from '../../basics/validate.js';
import { checkBatchSize, entriesSchema, runBatch } from '../batch.js';
import { AwsError } from '../errors.js';
import { deduplicate, fifoFields, sequenceNumber } from '../fifo.js';
import {
  laneOf,
  md5OfAttributes,
  messageAttributesSchema,
  sizeOf,
  sizeOfEntry,
  storedAttributesSchema,
} from '../message-attributes.js';
import { isFifo } from '../names.js';
import { type Action, action } from '../service.js';
import { MAX_DELAY, MAX_MESSAGE_BYTES, type Queue } from './queue-attributes.js';
import { findQueue, queueUrl } from './queues.js';

/** What a message that was sent through SQS keeps in its `options`, under `sqs`. Its body is the payload. */
const sqsOptionsSchema = z
  .object({
    attributes: storedAttributesSchema,
    senderId: z.string(),
    deduplicationId: z.string(),
    traceHeader: z.string(),
  })
  .partial();
export type SqsOptions = z.output<typeof sqsOptionsSchema>;

/** A native sender may have put anything there, which then counts for nothing. */
export function sqsOptionsOf(options: unknown): SqsOptions | undefined {
  return sqsOptionsSchema.safeParse((options as { sqs?: unknown } | null | undefined)?.sqs).data;
}

const MAX_ATTRIBUTES = 10;
const FORBIDDEN_CHARACTER = /[^\t\n\r\x20-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/u;

const messageSchema = fields({
  MessageBody: z.string().default(''),
  DelaySeconds: z.int().min(0).max(MAX_DELAY).optional(),
  MessageAttributes: messageAttributesSchema.refine(
    (attributes) => Object.keys(attributes).length <= MAX_ATTRIBUTES,
    `give ${MAX_ATTRIBUTES} at most`,
  ),
  MessageSystemAttributes: messageAttributesSchema.refine(
    (attributes) => Object.keys(attributes).every((name) => name === 'AWSTraceHeader'),
    'only AWSTraceHeader is supported',
  ),
  ...fifoFields,
});

/** The action that sends one message to this queue. */
function sender({ name, options, metadata, createdAt }: Queue): Action {
  const maxBytes = Number(metadata.MaximumMessageSize ?? MAX_MESSAGE_BYTES);
  const contentBased = metadata.ContentBasedDeduplication === 'true';
  const perGroup = metadata.DeduplicationScope === 'messageGroup';

  return action(messageSchema, async ({ gatun, accessKeyId: senderId }, message) => {
    const {
      MessageBody: payload,
      MessageAttributes: attributes,
      MessageSystemAttributes: system,
      MessageGroupId: group,
      DelaySeconds,
    } = message;
    if (!payload) throw missing('MessageBody');
    if (isFifo(name) && !group) throw missing('MessageGroupId');
    if (isFifo(name) && DelaySeconds) throw invalid('DelaySeconds', 'on a FIFO queue, set it on the queue');
    if (FORBIDDEN_CHARACTER.test(payload)) {
      throw new AwsError(
        'InvalidMessageContents',
        'The body has a character that SQS does not allow; encode it as base64.',
      );
    }
    if (sizeOf(payload, attributes) > maxBytes)
      throw invalid('MessageBody', `too long; with its attributes it may have ${maxBytes} bytes`);

    const { deduplicationId, dedupe } = deduplicate(
      { name, createdAt, contentBased, perGroup },
      payload,
      message,
    );
    const sqs: SqsOptions = {
      attributes,
      senderId,
      deduplicationId,
      traceHeader: system.AWSTraceHeader?.Value,
    };
    const delay = isFifo(name) ? undefined : DelaySeconds;
    // Without a delay to set or to override, the database's clock says when it is due.
    const sendAt = delay || (delay === 0 && options.delay) ? gatun.clock.now() + delay * SECOND : undefined;
    const { id } = await gatun.send(name, {
      payload,
      options: { sqs },
      lane: laneOf(attributes),
      group,
      dedupe,
      sendAt,
    });
    return {
      MessageId: toUuid(id),
      MD5OfMessageBody: hash('md5', payload),
      MD5OfMessageAttributes: md5OfAttributes(attributes),
      MD5OfMessageSystemAttributes: md5OfAttributes(system),
      SequenceNumber: dedupe && sequenceNumber('msg', id),
    };
  });
}

function missing(parameter: string): AwsError {
  return new AwsError('MissingParameter', `The request must contain the parameter ${parameter}.`);
}

export const sendActions = {
  SendMessage: action(
    z.looseObject({ QueueUrl: queueUrl }),
    async (context, { QueueUrl: name, ...message }) =>
      sender(await findQueue(context.gatun, name))(context, message),
  ),

  SendMessageBatch: action(
    fields({ QueueUrl: queueUrl, Entries: entriesSchema }),
    async (context, { QueueUrl: name, Entries }) => {
      checkBatchSize(
        sum(Entries.map((entry) => sizeOfEntry(entry.MessageBody, entry.MessageAttributes))),
        MAX_MESSAGE_BYTES,
      );
      return runBatch(context, Entries, sender(await findQueue(context.gatun, name)));
    },
  ),
};
