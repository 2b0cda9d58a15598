import { z } from 'zod';
import { laneSchema } from '../rules/schemas.js';
import { groupSchema } from './prepare.js';
import { FAILURE_CAUSES } from './types.js';

export const filterFields = {
  provider: z.string().optional(),
  lane: laneSchema.optional(),
  group: groupSchema.optional(),
  publicationId: z
    .string()
    .regex(/^\w{1,40}$/, 'is not the id of a publication')
    .optional(),
};

export const causeSchema = z.enum(FAILURE_CAUSES).optional();
