import { Cron } from 'croner';
import { NEVER } from '../basics/time.js';

/** A local time that the clocks skip fires as they jump, and one that they repeat fires the first time. */
export function nextFiring({ cron, timezone }: { cron: string; timezone: string }, after: number): number {
  return new Cron(cron, { timezone }).nextRun(new Date(after))?.getTime() ?? NEVER;
}
