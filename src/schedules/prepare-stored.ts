import { invalid, must } from '../basics/errors.js';
import { validate } from '../basics/validate.js';
import { groupSchema } from '../messages/schemas.js';
import { laneIndex } from '../rules/lanes.js';
import { type Definition, definitionSchema, toDefinitionJson } from './definition.js';
import { type Line, needsOf } from './due.js';
import { type ActionContext, prepareAction } from './prepare-action.js';
import type { ScheduleRow } from './rows.js';
import { sealDefinition } from './sealing.js';

export type PreparedSchedule = Line & Pick<ScheduleRow, 'name' | 'definition' | 'grp'>;

const storedSchema = definitionSchema.safeExtend({ group: groupSchema.optional() });

export async function prepareSchedule(
  context: ActionContext,
  name: string,
  given: unknown,
): Promise<PreparedSchedule> {
  const { group: named, ...rest } = validate(storedSchema, given);
  const definition: Definition = rest;
  const action: Record<string, unknown> = must(rest.send ?? rest.publish ?? rest.run);
  if (named !== undefined) action.group ??= named;
  if (named !== undefined && action.group !== named)
    throw invalid('group', "differs from its action's; give one");
  const json = toDefinitionJson(definition, 'schedule', context.runtime.maxPayloadBytes);
  // As a worker will read it.
  await prepareAction(context, name, JSON.parse(json), '');
  return {
    name,
    definition: sealDefinition(json, context.runtime.keyring),
    grp: String(action.group ?? ''),
    needs: needsOf(context, definition),
    lane: laneIndex(definition.lane),
  };
}
