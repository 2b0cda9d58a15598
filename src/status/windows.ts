import { isoTime } from '../basics/time.js';
import { nextReset } from '../rules/calendar.js';
import type { Window } from '../rules/limit.js';
import type { Meter } from '../rules/meter.js';
import type { ProviderStatus } from './types.js';

export function describeWindows(
  windows: readonly Window[],
  meter: Meter,
  now: number,
): ProviderStatus['limits'] {
  return windows.map((window) => ({
    limit: window.text,
    max: window.max,
    length: window.length,
    ...(window.unit && { unit: window.unit }),
    ...(window.calendar && { resetsAt: isoTime(nextReset(window.calendar, now)) }),
    used: meter.usedByLastSlot(window, now),
  }));
}
