import parseDuration from 'parse-duration';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Later than any real time, and unlike `Infinity` it survives JSON and both databases. */
export const NEVER = 8e15;

/** Milliseconds, or text such as `500ms`, `60s`, `1h30m` or `3 days`. */
export type Duration = number | string;

/** A `Date`, ISO 8601 text with a zone, or milliseconds since 1970. */
export type Instant = Date | string | number;

const MAX_DURATION = 3650 * DAY;

// parse-duration guesses at anything ("1,5s" is 15 s and "1M" a minute), so only clear forms reach it.
const CLEAR_DURATION =
  /^(\d+(\.\d+)? ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) ?){1,5}$/;

export function toMilliseconds(duration: Duration): number | undefined {
  if (typeof duration === 'string' && !CLEAR_DURATION.test(duration)) return undefined;
  const ms = typeof duration === 'number' ? duration : parseDuration(duration);
  return ms !== null && ms >= 0 && ms <= MAX_DURATION ? ms : undefined;
}

export function isoTime(ms: number): string {
  return new Date(ms).toISOString();
}

/** A rough length for people: `40 ms`, `12 s`, `5 min`, `3 h`, `2 days`. */
export function describeDuration(ms: number): string {
  if (ms < SECOND) return `${Math.round(ms)} ms`;
  if (ms < 2 * MINUTE) return `${Math.round(ms / SECOND)} s`;
  if (ms < 2 * HOUR) return `${Math.round(ms / MINUTE)} min`;
  if (ms < 2 * DAY) return `${Math.round(ms / HOUR)} h`;
  return `${Math.round(ms / DAY)} days`;
}
