import { MINUTE, SECOND, toMilliseconds } from '../basics/time.js';
import { isTimeZone } from '../basics/time-zone.js';
import { type Calendar, PERIODS } from './calendar.js';
import { amountOf, type Charge, isCostly, meansCalls } from './cost.js';

/**
 * As providers state it: `50/s`, `1/5s`, `30000 tokens/min`, or a quota by the calendar. Give several to enforce them
 * all.
 */
export type Limit = string | CalendarQuota | readonly (string | CalendarQuota)[];

/** A quota that is whole again at midnight. Weeks begin on Monday. */
export interface CalendarQuota {
  max: number;
  /** Default: calls. */
  unit?: string;
  per: Calendar['per'];
  /** Default `UTC`. */
  timezone?: string;
}

/** What a window counts, and for how long. */
export interface Measure {
  length: number;
  /** Calls, if there is none. */
  unit?: string;
  /** It resets by the calendar, and `length` is only about its period. */
  calendar?: Calendar;
}

/** At most `max` may start in any `length` milliseconds. */
export interface Window extends Measure {
  text: string;
  max: number;
}

const LIMIT =
  /^(\d{1,3}(?:[,_]\d{3}){1,3}|\d{1,12})(?: ([a-z]\w{0,39}))?? ?(?:\/|(?<![a-z])per ) ?(\d+(?:\.\d+)?)? ?([a-z]{1,12})(?: ([\w+/-]{1,64}))?$/;

/** With a time zone at its end, as in `50000/month UTC`, it is a quota by the calendar. */
export function parseWindow(given: string): Window | undefined {
  const text = given.trim();
  const [, count = '0', unit, amount, time = '', timezone] = LIMIT.exec(text) ?? [];
  const max = Number(count.replace(/[,_]/g, ''));
  if (max < 1) return undefined;
  const counted = { text, max, ...(unit && !meansCalls(unit) && { unit }) };
  if (timezone) {
    const per = time as Calendar['per'];
    const isCalendar = !amount && Object.hasOwn(PERIODS, per) && isTimeZone(timezone);
    return isCalendar ? { ...counted, length: PERIODS[per], calendar: { per, timezone } } : undefined;
  }
  const length = toMilliseconds(`${amount ?? 1}${time}`);
  return length && length >= 1 ? { ...counted, length } : undefined;
}

export function measureAlike(a: Measure, b: Measure): boolean {
  return a.length === b.length && a.unit === b.unit && a.calendar?.timezone === b.calendar?.timezone;
}

/** Those that count calls first, and shortest first, keeping the stricter of two that measure alike. */
export function strictest(windows: readonly Window[]): Window[] {
  return windows
    .toSorted((a, b) => Number(!!a.unit) - Number(!!b.unit) || a.length - b.length || a.max - b.max)
    .filter((window, index, sorted) => sorted.findIndex((other) => measureAlike(other, window)) === index);
}

/** The shortest window of calls is paced evenly if it is a minute or less. All others are quotas. */
export function pacedWindow(windows: readonly Window[]): Window | undefined {
  const shortest = windows[0];
  return shortest && !shortest.unit && shortest.length <= MINUTE ? shortest : undefined;
}

export function quotas(windows: readonly Window[]): readonly Window[] {
  return pacedWindow(windows) ? windows.slice(1) : windows;
}

/** One message may keep a paced limit to itself for this long. */
const LONGEST_SLOT = 10 * MINUTE;

/** A window, of a provider or of its group, that a call of this cost can never fit or would block for too long. */
export function limitBelow(charge: Charge, ...limits: { windows: readonly Window[] }[]): Window | undefined {
  if (!isCostly(charge)) return undefined;
  return limits
    .flatMap(({ windows }) =>
      windows.filter((window) =>
        window === pacedWindow(windows)
          ? (charge.cost * window.length) / window.max > LONGEST_SLOT
          : amountOf(charge, window.unit) > window.max,
      ),
    )
    .at(0);
}

/** How much network delay may vary before arrivals could crowd a window. */
export function defaultMargin(window: Measure): number {
  return Math.min(window.length * 0.018, SECOND);
}
