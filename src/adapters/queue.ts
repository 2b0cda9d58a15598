import { z } from 'zod';
import { invalid } from '../basics/errors.js';
import { SECOND } from '../basics/time.js';
import { durationSchema } from '../basics/time-schemas.js';
import { fields, nameSchema } from '../basics/validate.js';
import type { QueueOptions } from '../queues/types.js';
import type { Provider } from './adapter.js';
import { splitOptions } from './options.js';

const optionsSchema = fields({
  visibility: durationSchema.default(30 * SECOND),
  maxReceives: z.int('give a whole number').min(1).default(10),
  deadLetter: nameSchema.optional(),
  delay: durationSchema.default(0),
});

/**
 * A provider whose consumers pull their messages, with `consume` or `receive`.
 *
 * @example
 * const shipping = queue<Order>({ visibility: '2m', maxReceives: 5, deadLetter: 'stuck' });
 */
export function queue<Payload = unknown>(options?: QueueOptions): Provider<Payload, undefined> {
  const [settings, pull] = splitOptions(optionsSchema, options);
  if (settings.timeout !== undefined) throw invalid('timeout', 'a queue makes no calls; use visibility');
  if (settings.guard) throw invalid('guard', 'a queue has no guard; use maxReceives and deadLetter');
  return {
    settings: { ...settings, guard: false },
    adapter: {
      type: 'queue',
      pull,
      deliver() {
        throw new Error('A queue delivers nothing: its consumers pull.');
      },
    },
  };
}
