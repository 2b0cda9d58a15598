import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { found, invalid, notFound } from '../../basics/errors.js';
import { SECOND } from '../../basics/time.js';
import { fields } from '../../basics/validate.js';
import type { Gatun } from '../../engine/types.js';
import { type AttributeValues, attributeValuesSchema, withoutUnset } from '../attribute-values.js';
import { AwsError } from '../errors.js';
import { checkNewName, type Names } from '../names.js';
import { action, queueUrl } from './action.js';
import {
  allowedSources,
  attributesOf,
  newQueue,
  type Queue,
  SETTABLE,
  unknownAttribute,
  withAttributes,
} from './queue-attributes.js';
import { tagsOf, tagsSchema, withTags } from './tags.js';

const MAX_LISTED = 1000;
const COUNTS = [
  'ApproximateNumberOfMessages',
  'ApproximateNumberOfMessagesNotVisible',
  'ApproximateNumberOfMessagesDelayed',
];
const READABLE = ['All', 'QueueArn', 'CreatedTimestamp', 'LastModifiedTimestamp', ...COUNTS, ...SETTABLE];

function configuredQueue(gatun: Gatun, name: string): Queue | undefined {
  const provider = Object.hasOwn(gatun.providers, name) ? gatun.providers[name] : undefined;
  return (
    provider?.adapter.pull && {
      name,
      options: { ...provider.settings, ...provider.adapter.pull },
      metadata: {},
    }
  );
}

export async function lookUpQueue(gatun: Gatun, name: string): Promise<Queue | undefined> {
  return configuredQueue(gatun, name) ?? gatun.getQueue(name);
}

/** A stored queue, or one of the config. */
export async function findQueue(gatun: Gatun, name: string): Promise<Queue> {
  const queue = await lookUpQueue(gatun, name);
  if (!queue) throw notFound('queue', name);
  return queue;
}

async function allQueues(gatun: Gatun): Promise<Queue[]> {
  const configured = Object.keys(gatun.providers).flatMap((name) => configuredQueue(gatun, name) ?? []);
  return [...configured, ...(await gatun.listQueues())];
}

/** The queues that have this one as their dead-letter queue. */
export async function sourcesOf(gatun: Gatun, name: string): Promise<Queue[]> {
  return (await allQueues(gatun)).filter(({ options }) => options.deadLetter === name);
}

const pageFields = {
  MaxResults: z.int().min(1).max(MAX_LISTED).optional(),
  NextToken: z.string().default(''),
};

function pageOf(
  queues: readonly Queue[],
  { MaxResults, NextToken }: { MaxResults?: number; NextToken: string },
  names: Names,
) {
  const rest = queues.flatMap(({ name }) => (name > NextToken ? name : [])).sort();
  const page = rest.slice(0, MaxResults ?? MAX_LISTED);
  return {
    urls: page.map((name) => names.queueUrl(name)),
    NextToken: MaxResults && rest.length > MaxResults ? page.at(-1) : undefined,
  };
}

async function toStore(gatun: Gatun, before: Queue, changes: AttributeValues): Promise<Queue> {
  const queue = withAttributes(before, changes);
  const { deadLetter } = queue.options;
  if (deadLetter && changes.RedrivePolicy) {
    const target = deadLetter === queue.name ? undefined : await lookUpQueue(gatun, deadLetter);
    if (!target) throw invalid('RedrivePolicy', 'deadLetterTargetArn must name another queue, which exists');
    if (allowedSources(target.metadata.RedriveAllowPolicy)?.includes(queue.name) === false)
      throw invalid('RedrivePolicy', `the RedriveAllowPolicy of ${deadLetter} does not allow this queue`);
  }
  const LastModifiedTimestamp = String(Math.floor(gatun.clock.now() / SECOND));
  return { ...queue, metadata: { ...queue.metadata, LastModifiedTimestamp } };
}

async function change(
  gatun: Gatun,
  name: string,
  how: (queue: Queue) => Queue | Promise<Queue>,
): Promise<undefined> {
  await findQueue(gatun, name);
  await gatun.changeQueue(name, (queue) => how(found(queue, 'queue', name)));
}

export const queueActions = {
  CreateQueue: action(
    fields({ QueueName: z.string(), Attributes: attributeValuesSchema, tags: tagsSchema.default({}) }),
    async ({ gatun, names }, { QueueName, Attributes, tags }) => {
      checkNewName(QueueName, 80, Attributes.FifoQueue?.toLowerCase() === 'true', 'QueueName');
      function checkSame(existing: Queue): undefined {
        const wanted = attributesOf(withAttributes(existing, Attributes), names);
        if (isDeepStrictEqual(wanted, attributesOf(existing, names))) return;
        throw new AwsError(
          'QueueNameExists',
          `The queue ${QueueName} exists already, with different attributes.`,
        );
      }
      const configured = configuredQueue(gatun, QueueName);
      if (configured) checkSame(configured);
      else
        await gatun.changeQueue(QueueName, (existing) =>
          existing ? checkSame(existing) : toStore(gatun, withTags(newQueue(QueueName), tags), Attributes),
        );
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
    fields({ QueueNamePrefix: z.string().default(''), ...pageFields }),
    async ({ gatun, names }, { QueueNamePrefix, ...page }) => {
      const queues = (await allQueues(gatun)).filter(({ name }) => name.startsWith(QueueNamePrefix));
      const { urls, NextToken } = pageOf(queues, page, names);
      return { QueueUrls: urls.length > 0 ? urls : undefined, NextToken };
    },
  ),

  ListDeadLetterSourceQueues: action(
    fields({ QueueUrl: queueUrl, ...pageFields }),
    async ({ gatun, names }, { QueueUrl: name, ...page }) => {
      await findQueue(gatun, name);
      const { urls, NextToken } = pageOf(await sourcesOf(gatun, name), page, names);
      return { queueUrls: urls, NextToken };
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
      const wanted = Object.entries(all).filter(([each]) => isWanted(each));
      return { Attributes: wanted.length > 0 ? Object.fromEntries(wanted) : undefined };
    },
  ),

  SetQueueAttributes: action(
    fields({ QueueUrl: queueUrl, Attributes: attributeValuesSchema.unwrap() }),
    ({ gatun }, { QueueUrl: name, Attributes }) =>
      change(gatun, name, (queue) => toStore(gatun, queue, Attributes)),
  ),

  TagQueue: action(fields({ QueueUrl: queueUrl, Tags: tagsSchema }), ({ gatun }, { QueueUrl: name, Tags }) =>
    change(gatun, name, (queue) => withTags(queue, { ...tagsOf(queue), ...Tags })),
  ),

  UntagQueue: action(
    fields({ QueueUrl: queueUrl, TagKeys: z.array(z.string()) }),
    ({ gatun }, { QueueUrl: name, TagKeys }) =>
      change(gatun, name, (queue) => {
        const kept = Object.entries(tagsOf(queue)).filter(([key]) => !TagKeys.includes(key));
        return withTags(queue, Object.fromEntries(kept));
      }),
  ),

  ListQueueTags: action(fields({ QueueUrl: queueUrl }), async ({ gatun }, { QueueUrl: name }) => {
    const tags = tagsOf(await findQueue(gatun, name));
    return { Tags: Object.keys(tags).length > 0 ? tags : undefined };
  }),

  PurgeQueue: action(fields({ QueueUrl: queueUrl }), async ({ gatun }, { QueueUrl: name }) => {
    await gatun.purgeQueue(name);
    return undefined;
  }),

  DeleteQueue: action(fields({ QueueUrl: queueUrl }), async ({ gatun }, { QueueUrl: name }) => {
    await gatun.deleteQueue((await findQueue(gatun, name)).name);
    return undefined;
  }),
};
