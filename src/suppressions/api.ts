import { z } from 'zod';
import { fields, lineSchema, pageFields, validate } from '../basics/validate.js';
import type { Core } from '../dispatch/core.js';
import { addressSchema } from '../messages/schemas.js';
import { listSuppressions, optOut, RESTORE_BATCH, restore } from './operations.js';
import type { SuppressionsApi } from './types.js';

const querySchema = fields({
  ...pageFields,
  provider: z.string().optional(),
  to: addressSchema.optional(),
  kind: z.enum(['gone', 'suspect', 'optOut']).optional(),
});
const restoreSchema = fields({
  provider: z.string(),
  to: addressSchema.optional(),
  optedIn: z.boolean().optional(),
}).refine(({ to, optedIn }) => !optedIn || to !== undefined, {
  path: ['optedIn'],
  error: 'name the address of the person who opted in',
});
const optOutSchema = fields({ provider: z.string(), to: addressSchema, detail: lineSchema(500).optional() });

export function suppressionsApi(core: Core): SuppressionsApi {
  return {
    listSuppressions: async (query = {}) => core.run(listSuppressions, validate(querySchema, query)),

    async restore(input) {
      const target = validate(restoreSchema, input);
      await core.find(target.provider);
      let restored = 0;
      for (let lifted = RESTORE_BATCH; lifted === RESTORE_BATCH; restored += lifted) {
        lifted = await core.run(restore, target);
      }
      return { restored };
    },

    async optOut(input) {
      const target = validate(optOutSchema, input);
      await core.find(target.provider);
      await core.run(optOut, target);
    },
  };
}
