import type { Definition } from './definition.js';
import { nextFiring } from './next-firing.js';
import type { ScheduleRow } from './rows.js';

/** An edit of the payload alone must not lose a firing that is due. A new time counts from `since`. */
export function nextAfterEdit(
  before: ScheduleRow | undefined,
  definition: Definition,
  since: number,
  next = nextFiring,
): number {
  const { cron, timezone }: Partial<Definition> = JSON.parse(before?.definition ?? '{}');
  return before && cron === definition.cron && timezone === definition.timezone
    ? before.nextAt
    : next(definition, Math.max(since, before?.lastAt ?? 0));
}
