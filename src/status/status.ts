import { groupBy } from '../basics/collections.js';
import { isoTime } from '../basics/time.js';
import {
  ANNOUNCED,
  HOLDS_IN_FORCE,
  type HoldRow,
  isInternal,
  operation,
  presentHold,
  readProviderStates,
  readTime,
  readUncounted,
} from '../core/index.js';
import type { ProviderDescription } from '../runtime/runtime.js';
import { sql } from '../store/sql.js';
import { describeProvider } from './describe.js';
import { Outlook } from './outlook.js';
import type { Status } from './types.js';

export const readStatus = operation(
  'status.read',
  'read',
  async (tx, descriptions: Record<string, ProviderDescription>): Promise<Omit<Status, 'workflows'>> => {
    const { db } = tx;
    const [now, states, holds, uncounted] = await Promise.all([
      readTime(tx),
      readProviderStates(db),
      db.all<HoldRow>(
        sql`SELECT * ${HOLDS_IN_FORCE} AND ${ANNOUNCED} ORDER BY grp <> '', id DESC LIMIT 1000`,
      ),
      readUncounted(tx),
    ]);
    const arrivals = groupBy(uncounted, ({ provider }) => provider);
    // A provider that has left the config is shown for as long as it has messages that nothing will send.
    const outlooks = [...new Set([...Object.keys(descriptions), ...states.keys(), ...arrivals.keys()])]
      .filter((name) => !isInternal(name))
      .map((name) => new Outlook(name, states.get(name), now, descriptions[name]));
    const shown = outlooks.filter(
      ({ name, state }) =>
        name in descriptions ||
        arrivals.has(name) ||
        state.counts.some((lane) => lane.waiting + lane.sending > 0),
    );
    const providers = await Promise.all(
      shown.map(async (outlook) => [
        outlook.name,
        await describeProvider(tx, outlook, arrivals.get(outlook.name) ?? []),
      ]),
    );
    return { now: isoTime(now), providers: Object.fromEntries(providers), holds: holds.map(presentHold) };
  },
);
