import { Cron, CronPattern } from 'croner';
import { DAY, NEVER } from '../basics/time.js';
import { type OffsetAt, offsetChange, offsetsOf } from '../basics/time-zone.js';

/**
 * A local time that the clocks skip fires as they jump. One that they repeat fires the first time, or both times
 * if the expression names every hour. The library has other rules, so it is asked only for local times.
 */
export function nextFiring({ cron, timezone }: { cron: string; timezone: string }, after: number): number {
  const localTimes = new Cron(cron, { utcOffset: 0 });
  const everyHour = new CronPattern(cron).hour.every(Boolean);
  const offsetAt = offsetsOf(timezone);

  function firstFrom(local: number): number {
    for (let next = localTimes.nextRun(new Date(local)); next; next = localTimes.nextRun(next)) {
      const instants = instantsOf(next.getTime(), offsetAt).slice(0, everyHour ? 2 : 1);
      const firing = instants.find((instant) => instant > after);
      if (firing !== undefined) return firing;
    }
    return NEVER;
  }

  const [today, tomorrow] = [offsetAt(after), offsetAt(after + DAY)];
  const ahead = firstFrom(after + today);
  if (!everyHour || tomorrow >= today) return ahead;
  // The clocks are about to go back, so a local time that has passed may come again.
  return Math.min(ahead, firstFrom(offsetChange(offsetAt, after, after + DAY) + tomorrow - 1));
}

/** When the clocks show this local time, in order, or else when they jump over it. */
function instantsOf(local: number, offsetAt: OffsetAt): number[] {
  const [before, after] = [offsetAt(local - DAY), offsetAt(local + DAY)];
  if (before === after) return [local - before];
  const shown = [local - before, local - after].filter((instant) => instant + offsetAt(instant) === local);
  return shown.length > 0 ? shown : [offsetChange(offsetAt, local - after, local - before)];
}

/** `nextFiring` for a batch, in which most schedules share their times. */
export function sharedNextFiring(): typeof nextFiring {
  const known = new Map<string, number>();
  return (times, after) => {
    const key = `${after} ${times.timezone} ${times.cron}`;
    const firing = known.get(key) ?? nextFiring(times, after);
    known.set(key, firing);
    return firing;
  };
}
