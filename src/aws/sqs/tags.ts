import { z } from 'zod';
import { invalid } from '../../basics/errors.js';
import { tryJson } from '../../basics/json.js';
import { type AttributeValues, withoutUnset } from '../attribute-values.js';
import type { Queue } from './queue-attributes.js';

// A queue's tags are JSON in its metadata, under `Tags`.

const MAX_TAGS = 50;

export const tagsSchema = z.record(
  z
    .string()
    .min(1)
    .max(128)
    .regex(/^(?!aws:)/i),
  z.string().max(256),
  {
    error: ({ code }) =>
      code === 'invalid_key' ? 'a key has up to 128 characters, and does not start with aws:' : undefined,
  },
);

export function tagsOf({ metadata: { Tags = '{}' } }: Queue): AttributeValues {
  return tagsSchema.safeParse(tryJson(Tags)).data ?? {};
}

export function withTags(queue: Queue, tags: AttributeValues): Queue {
  const count = Object.keys(tags).length;
  if (count > MAX_TAGS) throw invalid('Tags', `a queue has ${MAX_TAGS} at most`);
  return {
    ...queue,
    metadata: withoutUnset({ ...queue.metadata, Tags: count > 0 ? JSON.stringify(tags) : undefined }),
  };
}
