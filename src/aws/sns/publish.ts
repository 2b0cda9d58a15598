import { z } from 'zod';
import { sum } from '../../basics/collections.js';
import { invalid, messageOf, must } from '../../basics/errors.js';
import { toUuid } from '../../basics/ids.js';
import { isoTime } from '../../basics/time.js';
import { fields, lineSchema, validate } from '../../basics/validate.js';
import type { TopicSummary } from '../../topics/types.js';
import { unsupported } from '../attribute-values.js';
import { checkBatchSize, entriesSchema, runBatch } from '../batch.js';
import { AwsError } from '../errors.js';
import { deduplicate, fifoFields, sequenceNumber } from '../fifo.js';
import { parseJson } from '../input.js';
import {
  laneOf,
  type MessageAttributes,
  messageAttributesSchema,
  sizeOf,
  sizeOfEntry,
} from '../message-attributes.js';
import { isFifo, nameInArn } from '../names.js';
import { action, type Context } from '../service.js';
import { toAttributes } from './notification.js';
import { findTopic, MESSAGE_BYTES } from './topics.js';

const messageSchema = fields({
  Message: z.string().min(1, 'Empty message'),
  Subject: lineSchema(100).optional(),
  MessageStructure: z.literal('json').optional(),
  MessageAttributes: z.unknown().optional(),
  ...fifoFields,
});

/** As on AWS, a protocol whose value is not text gets the default. */
const forProtocol = z.string().optional().catch(undefined);
const structureSchema = z.object({
  default: z.string(),
  sqs: forProtocol,
  http: forProtocol,
  https: forProtocol,
});

function readAttributes(given: unknown): MessageAttributes {
  try {
    return validate(messageAttributesSchema, given || undefined, 'MessageAttributes');
  } catch (error) {
    throw new AwsError('ParameterValueInvalid', messageOf(error));
  }
}

/** Checks one message, and returns what publishes it. */
type Prepare = (message: unknown) => () => Promise<object>;

function maxBytesOf(topic: TopicSummary | undefined): number {
  return Number(topic?.metadata.MaximumMessageSize ?? MESSAGE_BYTES.usual);
}

function preparer({ gatun, traceHeader }: Context, name: string, topic: TopicSummary | undefined): Prepare {
  const maxBytes = maxBytesOf(topic);
  const target = {
    name,
    createdAt: topic?.createdAt,
    contentBased: topic?.metadata.ContentBasedDeduplication === 'true',
    perGroup: topic?.metadata.FifoThroughputScope === 'MessageGroup',
  };

  return (given) => {
    const message = validate(messageSchema, given);
    const { Message, Subject: subject, MessageStructure, MessageGroupId: group } = message;
    const typed = readAttributes(message.MessageAttributes);
    if (sizeOf(Message, typed) > maxBytes) {
      throw invalid('Message', `too long; with its attributes it may have ${maxBytes} bytes`);
    }
    const { default: payload, ...texts } = MessageStructure
      ? parseJson(structureSchema, Message, 'Message')
      : { default: Message };
    const { deduplicationId, dedupe } = deduplicate(target, Message, message);
    const extras = { timestamp: isoTime(gatun.clock.now()), subject, deduplicationId, traceHeader, texts };
    const publication = {
      payload,
      attributes: toAttributes(typed, extras),
      lane: laneOf(typed),
      group,
      dedupe,
    };
    return async () => {
      const { id } = await gatun.publish(name, publication);
      return { MessageId: toUuid(id), SequenceNumber: dedupe && sequenceNumber('pub', id) };
    };
  };
}

export const publishActions = {
  Publish: action(
    z.looseObject({
      TopicArn: z.string().optional(),
      TargetArn: z.string().optional(),
      PhoneNumber: unsupported().optional(),
    }),
    async (context, { TopicArn, TargetArn, PhoneNumber, ...message }) => {
      if (TopicArn && TargetArn) throw invalid('TargetArn', 'give this or TopicArn, not both');
      const arn = TopicArn || TargetArn || '';
      const name = nameInArn('topic', arn, 'TopicArn');
      // Publishing finds a missing topic by itself, so a message that any topic would take is spared this read.
      const needsTopic =
        isFifo(name) || sizeOfEntry(message.Message, message.MessageAttributes) > MESSAGE_BYTES.least;
      return preparer(context, name, needsTopic ? await findTopic(context.gatun, arn) : undefined)(message)();
    },
  ),

  PublishBatch: action(
    // An empty list is sent as empty text.
    fields({
      TopicArn: z.string(),
      PublishBatchRequestEntries: z.preprocess((given) => given || undefined, entriesSchema),
    }),
    async (context, { TopicArn, PublishBatchRequestEntries: entries }) => {
      const topic = await findTopic(context.gatun, TopicArn);
      checkBatchSize(
        sum(entries.map((entry) => sizeOfEntry(entry.Message, entry.MessageAttributes))),
        maxBytesOf(topic),
      );
      const prepare = preparer(context, topic.name, topic);
      // As on AWS, one bad entry refuses the whole request.
      const prepared: ReturnType<Prepare>[] = [];
      return runBatch(
        context,
        entries,
        () => must(prepared.shift())(),
        ({ Id, ...message }) => void prepared.push(prepare(message)),
      );
    },
  ),
};
