import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { GatunError, notFound } from '../../basics/errors.js';
import { SECOND } from '../../basics/time.js';
import { fields } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import { attributeValuesSchema, withoutUnset } from '../attribute-values.js';
import { AwsError } from '../errors.js';
import { checkNewName } from '../names.js';
import { action } from '../service.js';
import {
  attributesOf,
  newQueue,
  type Queue,
  SETTABLE,
  unknownAttribute,
  withAttributes,
} from './queue-attributes.js';

const MAX_LISTED = 1000;
const COUNTS = [
  'ApproximateNumberOfMessages',
  'ApproximateNumberOfMessagesNotVisible',
  'ApproximateNumberOfMessagesDelayed',
];
const READABLE = ['All', 'QueueArn', 'CreatedTimestamp', 'LastModifiedTimestamp', ...COUNTS, ...SETTABLE];

/** Only the name at its end counts, so that the URLs in a client's settings go on working. */
export const queueUrl = z
  .string('give the URL of a queue')
  .transform((url) => url.slice(url.lastIndexOf('/') + 1));

export async function lookUpQueue(gatun: Gatun, name: string): Promise<Queue | undefined> {
  const configured = Object.hasOwn(gatun.providers, name) ? gatun.providers[name] : undefined;
  if (!configured?.adapter.pull) return gatun.getQueue(name);
  return { name, options: { ...configured.settings, ...configured.adapter.pull }, metadata: {} };
}

/** A stored queue, or one of the config. */
export async function findQueue(gatun: Gatun, name: string): Promise<Queue> {
  const queue = await lookUpQueue(gatun, name);
  if (!queue) throw notFound('queue', name);
  return queue;
}

async function save(gatun: Gatun, { name, options, metadata }: Queue): Promise<void> {
  const LastModifiedTimestamp = String(Math.floor(gatun.clock.now() / SECOND));
  await gatun.putQueue(name, options, { ...metadata, LastModifiedTimestamp }).catch((error: unknown) => {
    const lacksTarget = error instanceof GatunError && error.field === 'deadLetter';
    throw lacksTarget ? new AwsError('InvalidAttributeValue', `RedrivePolicy.${error.message}`) : error;
  });
}

export const queueActions = {
  CreateQueue: action(
    fields({ QueueName: z.string(), Attributes: attributeValuesSchema, tags: z.unknown().optional() }),
    async ({ gatun, names }, { QueueName, Attributes }) => {
      checkNewName(QueueName, 80, Attributes.FifoQueue?.toLowerCase() === 'true', 'QueueName');
      const existing = await lookUpQueue(gatun, QueueName);
      const queue = withAttributes(existing ?? newQueue(QueueName), Attributes);
      if (!existing) await save(gatun, queue);
      else if (!isDeepStrictEqual(attributesOf(queue, names), attributesOf(existing, names))) {
        throw new AwsError(
          'QueueNameExists',
          `The queue ${QueueName} exists already, with different attributes.`,
        );
      }
      return { QueueUrl: names.queueUrl(QueueName) };
    },
  ),

  GetQueueUrl: action(
    fields({ QueueName: z.string(), QueueOwnerAWSAccountId: z.string().optional() }),
    async ({ gatun, names }, { QueueName }) => ({
      QueueUrl: names.queueUrl((await findQueue(gatun, QueueName)).name),
    }),
  ),

  ListQueues: action(
    fields({
      QueueNamePrefix: z.string().default(''),
      MaxResults: z.int().min(1).max(MAX_LISTED).optional(),
      NextToken: z.string().default(''),
    }),
    async ({ gatun, names }, { QueueNamePrefix, MaxResults = MAX_LISTED, NextToken: after }) => {
      const configured = Object.keys(gatun.providers).filter((name) => gatun.providers[name]?.adapter.pull);
      const all = [...configured, ...(await gatun.listQueues()).map(({ name }) => name)];
      const rest = all.filter((name) => name.startsWith(QueueNamePrefix) && name > after).sort();
      const page = rest.slice(0, MaxResults);
      return {
        QueueUrls: page.length > 0 ? page.map((name) => names.queueUrl(name)) : undefined,
        NextToken: rest.length > MaxResults ? page.at(-1) : undefined,
      };
    },
  ),

  GetQueueAttributes: action(
    fields({ QueueUrl: queueUrl, AttributeNames: z.array(z.string()).default([]) }),
    async ({ gatun, names }, { QueueUrl: name, AttributeNames }) => {
      const unknown = AttributeNames.find((each) => !READABLE.includes(each));
      if (unknown !== undefined) throw unknownAttribute(unknown);
      const isWanted = (each: string) => AttributeNames.includes('All') || AttributeNames.includes(each);
      const queue = await findQueue(gatun, name);
      const counts = COUNTS.some(isWanted) ? await gatun.countQueue(name) : undefined;
      const all = withoutUnset({
        ...attributesOf(queue, names),
        CreatedTimestamp: queue.createdAt && Math.floor(Date.parse(queue.createdAt) / SECOND),
        LastModifiedTimestamp: queue.metadata.LastModifiedTimestamp,
        ApproximateNumberOfMessages: counts?.ready,
        ApproximateNumberOfMessagesNotVisible: counts?.pulled,
        ApproximateNumberOfMessagesDelayed: counts?.delayed,
      });
      return { Attributes: Object.fromEntries(Object.entries(all).filter(([each]) => isWanted(each))) };
    },
  ),

  SetQueueAttributes: action(
    fields({ QueueUrl: queueUrl, Attributes: attributeValuesSchema }),
    async ({ gatun }, { QueueUrl: name, Attributes }) => {
      await save(gatun, withAttributes(await findQueue(gatun, name), Attributes));
      return undefined;
    },
  ),

  PurgeQueue: action(fields({ QueueUrl: queueUrl }), async ({ gatun }, { QueueUrl: name }) => {
    await gatun.purgeQueue(name);
    return undefined;
  }),

  DeleteQueue: action(fields({ QueueUrl: queueUrl }), async ({ gatun }, { QueueUrl: name }) => {
    await gatun.deleteQueue(name);
    return undefined;
  }),
};
