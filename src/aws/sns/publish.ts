import { z } from 'zod';
import { sum } from '../../basics/collections.js';
import { invalid, messageOf } from '../../basics/errors.js';
import { toUuid } from '../../basics/ids.js';
import { isoTime } from '../../basics/time.js';
import { fields, lineSchema, validate } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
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
import { type Action, action } from '../service.js';
import { toAttributes } from './notification.js';
import { findTopic, MAX_MESSAGE_BYTES } from './topics.js';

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

/** The action that publishes one message to this topic. */
async function publisher(gatun: Gatun, arn: string, { mustExist }: { mustExist: boolean }): Promise<Action> {
  const name = nameInArn('topic', arn, 'TopicArn');
  // Publishing finds a missing topic by itself, so most calls are spared this read.
  const topic = mustExist || isFifo(name) ? await findTopic(gatun, arn) : undefined;
  const target = {
    name,
    createdAt: topic?.createdAt,
    contentBased: topic?.metadata.ContentBasedDeduplication === 'true',
    perGroup: topic?.metadata.FifoThroughputScope === 'MessageGroup',
  };

  return action(messageSchema, async (_, message) => {
    const { Message, Subject: subject, MessageStructure, MessageGroupId: group } = message;
    const typed = readAttributes(message.MessageAttributes);
    if (sizeOf(Message, typed) > MAX_MESSAGE_BYTES) {
      throw invalid('Message', `too long; with its attributes it may have ${MAX_MESSAGE_BYTES} bytes`);
    }
    const { default: payload, ...texts } = MessageStructure
      ? parseJson(structureSchema, Message, 'Message')
      : { default: Message };
    const { deduplicationId, dedupe } = deduplicate(target, Message, message);
    const extras = { timestamp: isoTime(gatun.clock.now()), subject, deduplicationId, texts };
    const { id } = await gatun.publish(name, {
      payload,
      attributes: toAttributes(typed, extras),
      lane: laneOf(typed),
      group,
      dedupe,
    });
    return { MessageId: toUuid(id), SequenceNumber: dedupe && sequenceNumber('pub', id) };
  });
}

export const publishActions = {
  Publish: action(
    z.looseObject({
      TopicArn: z.string().optional(),
      TargetArn: z.string().optional(),
      PhoneNumber: unsupported().optional(),
    }),
    async (context, { TopicArn, TargetArn, PhoneNumber, ...message }) =>
      (await publisher(context.gatun, TopicArn ?? TargetArn ?? '', { mustExist: false }))(context, message),
  ),

  PublishBatch: action(
    // An empty list is sent as empty text.
    fields({
      TopicArn: z.string(),
      PublishBatchRequestEntries: z.preprocess((given) => given || undefined, entriesSchema),
    }),
    async (context, { TopicArn, PublishBatchRequestEntries: entries }) => {
      checkBatchSize(
        sum(entries.map((entry) => sizeOfEntry(entry.Message, entry.MessageAttributes))),
        MAX_MESSAGE_BYTES,
      );
      return runBatch(context, entries, await publisher(context.gatun, TopicArn, { mustExist: true }));
    },
  ),
};
