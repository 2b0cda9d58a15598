import { sum } from '../basics/collections.js';
import { isoTime, SECOND } from '../basics/time.js';
import { RATE_STEP, RATE_STEPS } from '../core/index.js';
import type { Outlook } from './outlook.js';
import type { ProviderStatus } from './types.js';

const FEWEST_TO_MEASURE = 50;
const STEADY_WITHIN = 0.15;

/** The step in progress is left out, since its rate would seem to drop. */
export function ratesOf({ state, now }: Outlook): ProviderStatus['rates'] {
  const current = Math.floor(now / RATE_STEP);
  const calls = new Map(state.rates.map(([step, ...lanes]) => [step, lanes]));
  return Array.from({ length: RATE_STEPS }, (_, index) => {
    const step = current - RATE_STEPS + index;
    const [urgent = 0, normal = 0, bulk = 0] =
      calls.get(step)?.map((count) => (count * SECOND) / RATE_STEP) ?? [];
    return { at: isoTime(step * RATE_STEP), urgent, normal, bulk };
  });
}

/** Messages a millisecond, if the last two whole steps agree on it. */
export function steadyRate({ state, now }: Outlook): number | undefined {
  const [earlier = 0, later = 0] = [2, 1].map((back) => {
    const [, ...calls] = state.rates.find(([step]) => step === Math.floor(now / RATE_STEP) - back) ?? [];
    return sum(calls);
  });
  const isSteady = earlier >= FEWEST_TO_MEASURE && Math.abs(later - earlier) <= STEADY_WITHIN * earlier;
  return isSteady ? (earlier + later) / (2 * RATE_STEP) : undefined;
}
