import { z } from 'zod';
import { invalid } from '../basics/errors.js';
import { refuseUndefined } from '../basics/scope.js';
import { fields, lineSchema, nameSchema, pageFields, validate } from '../basics/validate.js';
import { ANY_LANE, EVERY_MESSAGE, type HoldKey, type HoldScope, SOURCE_SCOPES } from '../core/index.js';
import { authorSchema, groupSchema } from '../messages/schemas.js';
import { laneIndex } from '../rules/lanes.js';
import { laneSchema } from '../rules/schemas.js';
import type { Runtime } from '../runtime/runtime.js';
import { EVERY_STORED } from '../schedules/rows.js';
import { disarm, endStop, listHolds, pause, resume } from './operations.js';
import { NO_REASON } from './reasons.js';
import type { HoldsApi } from './types.js';

const SCOPES = ['provider', 'lane', 'group', ...SOURCE_SCOPES];
const scopeFields = {
  provider: z.string().optional(),
  lane: laneSchema.optional(),
  group: groupSchema.optional(),
  topic: nameSchema.optional(),
  schedule: nameSchema.or(z.literal(EVERY_STORED)).optional(),
  workflow: nameSchema.optional(),
  publication: nameSchema.optional(),
  author: authorSchema,
};
const pauseSchema = fields({
  ...scopeFields,
  reason: lineSchema(1000).default(NO_REASON),
  fallback: z.boolean().optional(),
});
const resumeSchema = fields({
  ...scopeFields,
  id: z
    .string()
    .regex(/^(\d{1,15}|stop_[\w-]{1,4000})$/, 'is not the id of a hold or a stop')
    .optional(),
  anyway: z.boolean().default(false),
});
const querySchema = fields({ ...pageFields, active: z.boolean().optional() });

export function holdsApi(runtime: Runtime): HoldsApi {
  return {
    async pause(options = {}) {
      refuseUndefined(options, SCOPES);
      const { reason, author, fallback, ...scope } = validate(pauseSchema, options);
      if (fallback && scope.provider === undefined)
        throw invalid('fallback', 'name the provider to fall back from');
      return runtime.run(pause, { key: await keyOf(runtime, scope), reason, author, fallback });
    },

    async resume(options = {}) {
      refuseUndefined(options, [...SCOPES, 'id']);
      const { id, author, anyway, ...scope } = validate(resumeSchema, options);
      if (id !== undefined && Object.keys(scope).length > 0)
        throw invalid('id', 'give this or a scope, not both');
      if (id?.startsWith('stop_')) return runtime.run(endStop, id);
      const target = id === undefined ? await keyOf(runtime, scope) : Number(id);
      return runtime.run(resume, { target, author, anyway, providers: [...runtime.providers.keys()] });
    },

    listHolds: async (query = {}) => runtime.run(listHolds, validate(querySchema, query)),
  };
}

/** For a cutover: holds `bulk` and each schedule, so that they can be switched on one at a time. */
export async function disarmOnce(
  runtime: Runtime,
  label: string,
  schedules: readonly string[],
): Promise<void> {
  const scopes: HoldScope[] = [
    { lane: 'bulk' },
    ...[...schedules, EVERY_STORED].map((schedule) => ({ schedule })),
  ];
  await runtime.run(disarm, { label, keys: await Promise.all(scopes.map((scope) => keyOf(runtime, scope))) });
}

async function keyOf(runtime: Runtime, scope: HoldScope): Promise<HoldKey> {
  const { provider, lane, group } = scope;
  if (group && provider === undefined) throw invalid('group', 'name its provider too');
  const [kind, second] = SOURCE_SCOPES.filter((each) => scope[each]);
  if (scope.schedule === EVERY_STORED && (provider ?? lane) !== undefined)
    throw invalid('schedule', `"${EVERY_STORED}" takes no provider, group or lane`);
  if (second) throw invalid(second, `give one of ${SOURCE_SCOPES.join(', ')}, not several`);
  return {
    ...EVERY_MESSAGE,
    provider: provider === undefined ? '' : (await runtime.find(provider)).name,
    grp: group ?? '',
    lane: lane ? laneIndex(lane) : ANY_LANE,
    ...(kind && { [kind]: scope[kind] }),
  };
}
