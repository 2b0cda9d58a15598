import { invalid } from '../basics/errors.js';
import { isLoopback } from '../basics/loopback.js';
import type { ApiKey } from './options.js';

type NamedKey = Pick<ApiKey, 'name' | 'key'>;

export const SHORT_KEY_HELP = 'use 16 random characters or more, such as from: openssl rand -hex 24';

export function isGuessable({ key }: NamedKey): boolean {
  return key.length < 16;
}

/** A short key is a convenience for one machine, and must not guard a port that others can reach. */
export function refuseShortKeys(keys: readonly NamedKey[], host: string, field: string): void {
  const weak = isLoopback(host) ? undefined : keys.find(isGuessable);
  if (!weak) return;
  throw invalid(
    field,
    `"${weak.name}" is short enough to guess, and ${host} is open to other machines; ${SHORT_KEY_HELP}`,
  );
}
