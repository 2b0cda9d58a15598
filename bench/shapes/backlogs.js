import { payload } from '../tools.js';

const PLAIN = {
  /** How many messages are stored before the timing. All are due, unless `due` says how many. */
  stock: 30_000,
  providers: 1,
  /** Messages to a request. Ten is the most that SQS takes. */
  batch: 10,
  settings: {},
  message: () => ({}),
  payload: () => payload(),
  fails: () => false,
};

const MEGABYTE = 'x'.repeat(999_990);
const manyGroups = { stock: 100_000, message: (index) => ({ group: `tenant-${index % 100_000}` }) };

const DIFFERENCES = {
  plain: {},
  '20-bytes': { payload: (index) => String(index).padStart(18, '0') },
  '1-megabyte': { stock: 90, batch: 1, payload: (index) => String(index).padStart(8, '0') + MEGABYTE },
  '1-group': { message: () => ({ group: 'tenant' }) },
  '1-ordered-group': { message: () => ({ group: 'tenant' }), settings: { perGroup: { ordered: true } } },
  '100000-groups': manyGroups,
  '100000-limited-groups': { ...manyGroups, settings: { perGroup: { limit: '10/s' } } },
  '200-providers': { providers: 200 },
  // Nine in ten are due in five to fifteen minutes, in no order.
  delayed: {
    stock: 100_000,
    due: 10_000,
    message: (index) => (index % 10 === 0 ? {} : { delay: 300 + ((index * 7919) % 600) }),
  },
  // Nine calls in ten fail, and the message then waits ten minutes.
  retrying: { fails: (index) => index % 10 > 0, settings: { retry: { minDelay: '10m' } } },
};

/** Backlogs that each differ from `plain` in one way. */
export const BACKLOGS = Object.fromEntries(
  Object.entries(DIFFERENCES).map(([name, difference]) => {
    const shape = { ...PLAIN, ...difference };
    return [name, { due: shape.stock, ...shape }];
  }),
);

/** `delay` is in seconds, as SQS has it. */
export function messagesOf(shape, first, count) {
  return Array.from({ length: count }, (_, offset) => ({
    payload: shape.payload(first + offset),
    ...shape.message(first + offset),
  }));
}
