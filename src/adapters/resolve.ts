import { invalid } from '../basics/errors.js';
import { SECOND } from '../basics/time.js';
import { validate } from '../basics/validate.js';
import type { Lane } from '../rules/lanes.js';
import { pacedWindow, type Window } from '../rules/limit.js';
import type { Policy } from '../rules/policy.js';
import type { Adapter, AnyProvider } from './adapter.js';
import { type DigestRecipient, settingsSchema } from './settings.js';

/** A provider with its settings checked and the defaults filled in. */
export interface ResolvedProvider {
  name: string;
  adapter: Adapter;
  policy: Policy;
  timeout: number;
  defaults: { lane: Lane; ttl: number | undefined };
  requiresGroup: boolean;
  hasReceipts: boolean;
  digest: ((payloads: unknown[], recipient: DigestRecipient) => unknown) | undefined;
  /** The units that its limits name. */
  units: string[];
}

const CALLS_PER_WORKER = 100;
const MAX_CALLS_PER_WORKER = 10_000;

export function resolveProvider(name: string, provider: AnyProvider): ResolvedProvider {
  const field = `providers.${name}`;
  const adapter = provider?.adapter;
  if (typeof adapter?.deliver !== 'function') {
    throw invalid(field, 'make a provider with handler(), http() or another adapter');
  }
  const settings = validate(settingsSchema, provider.settings ?? {}, field);
  const {
    limit: windows = [],
    margin,
    rampUp,
    concurrency,
    timeout = 30 * SECOND,
    guard,
    perGroup = {},
  } = settings;
  const isolated = adapter.isolated ?? false;
  const reserve: Policy['reserve'] = [0, settings.reserve?.normal ?? 0.05, settings.reserve?.bulk ?? 0.1];
  const fallback = settings.defaults?.fallback;
  if (fallback?.length && adapter.pull)
    throw invalid(`${field}.defaults.fallback`, 'a queue has none; use deadLetter');
  if (settings.digest && adapter.pull)
    throw invalid(`${field}.digest`, 'a queue has none; receive several at once');
  const policy: Policy = {
    limits: {
      windows,
      margin,
      rampUp,
      concurrency,
      perGroup: {
        windows: perGroup.limit ?? [],
        concurrency: perGroup.concurrency,
        ordered: perGroup.ordered,
        isolated,
      },
    },
    shares: [0, settings.shares?.normal ?? 0.1, settings.shares?.bulk ?? 0.1],
    reserve,
    callsPerWorker: concurrency ?? callsToUse(windows, { adapter, timeout, reserve }),
    retry: settings.retry ?? {},
    guard: guard === false ? undefined : { sample: guard?.sample ?? 100, threshold: guard?.threshold ?? 0.9 },
    identity: adapter.identity ?? '',
    isolated,
    repeatsAreVisible: adapter.repeatsAreVisible ?? false,
    batch: adapter.batch && { size: adapter.batch.size, wait: adapter.batch.wait },
    fallback: fallback?.length ? fallback : undefined,
    endpoints: adapter.endpoints,
    queue: adapter.pull && {
      delay: adapter.pull.delay,
      ttl: settings.defaults?.ttl,
      maxReceives: adapter.pull.maxReceives,
    },
  };

  return {
    name,
    adapter,
    policy,
    timeout,
    defaults: { lane: settings.defaults?.lane ?? 'normal', ttl: settings.defaults?.ttl },
    requiresGroup: perGroup.required ?? false,
    digest: settings.digest === 'list' ? (payloads) => payloads : settings.digest,
    hasReceipts: settings.receipts ?? adapter.receipts ?? false,
    units: [...new Set([...windows, ...policy.limits.perGroup.windows].flatMap(({ unit }) => unit ?? []))],
  };
}

/** Enough calls in one worker that a limit is used in full, even when every reply takes as long as the timeout. */
export function callsToUse(
  windows: readonly Window[],
  { adapter, timeout, reserve }: Pick<ResolvedProvider, 'adapter' | 'timeout'> & Pick<Policy, 'reserve'>,
): number {
  const paced = pacedWindow(windows);
  const needed = paced ? Math.ceil(((paced.max / paced.length) * timeout) / (1 - reserve[2])) : 0;
  return Math.max(adapter.callsPerWorker ?? CALLS_PER_WORKER, Math.min(needed, MAX_CALLS_PER_WORKER));
}

/** A unit that the config does not name is most likely a slip, and would be counted by nothing. */
export function checkUnits(
  { name, units }: ResolvedProvider,
  field: string,
  given: Iterable<string | undefined>,
): void {
  for (const unit of given) {
    if (unit === undefined || units.includes(unit)) continue;
    const advice =
      units.length > 0 ? `use ${units.join(', ')}` : `name it there first, as in "1000 tokens/min"`;
    throw invalid(
      field,
      `no limit in the config of ${name} counts ${JSON.stringify(unit.slice(0, 40))}; ${advice}`,
    );
  }
}

export function checkWindows(provider: ResolvedProvider, windows: readonly Window[] = []): void {
  checkUnits(
    provider,
    'limit',
    windows.map(({ unit }) => unit),
  );
}
