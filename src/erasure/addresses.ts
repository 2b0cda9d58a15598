import {
  BATCH,
  eraseSuppressions,
  forgetAddresses,
  forgetEarlierAddresses,
  isErasedForm,
  type Lock,
  lockProvider,
  narrowingOf,
  operation,
  presentSuppression,
  readTroubledGroups,
  type SuppressionRow,
} from '../core/index.js';
import { among, sql } from '../store/sql.js';
import { formsOf, keyFor, redactor, type Target } from './target.js';

// What providers have on record of an address: suppressions, stops and holds.

/** One batch of one provider's groups. Begin with `after` empty, and go on from what it returns. */
export const forgetAddress = operation(
  'erasure.forgetAddress',
  'write',
  async (tx, { target, provider, after }: { target: Target; provider: string; after: string }) => {
    const lock = await lockProvider(tx, provider);
    const keys = [keyFor(target, provider), target.address?.to].filter((key) => key !== undefined);
    const rows = await suppressionsOf(lock, keys);
    eraseSuppressions(lock, rows, ({ kind }) => kind === 'optOut');
    forgetEarlierAddresses(lock, keys);
    const groups = await readTroubledGroups(tx, provider, after);
    await forgetAddresses(lock, keys, groups, redactor(formsOf(target)));
    return groups[BATCH - 1];
  },
);

function suppressionsOf({ db, provider }: Lock, keys: readonly string[]): Promise<SuppressionRow[]> {
  const plain = keys.filter((key) => !isErasedForm(key));
  return db.all(
    sql`SELECT * FROM gatun.suppressions WHERE address ${among(plain, 'text')} AND provider || '' = ${provider}`,
  );
}

/**
 * For addresses that a group has used. A suppression that binds other groups too stays in force: as it is while
 * a subscription has its address, and else as a hash.
 */
export async function forgetForGroup(lock: Lock, group: string, keys: readonly string[]): Promise<void> {
  const { db, provider } = lock;
  const rows = await suppressionsOf(lock, keys);
  const subscribed = await db.tuples<[string]>(sql`
    SELECT DISTINCT address FROM gatun.subscriptions
    WHERE address ${among(
      rows.map(({ address }) => address),
      'text',
    )} AND provider || '' = ${provider}`);
  const inUse = new Set(subscribed.flat());
  const groupOf = (row: SuppressionRow) => presentSuppression(row).group;
  const isShared = (row: SuppressionRow) =>
    row.grp === '' || (narrowingOf(row.grp) !== undefined && !groupOf(row));
  eraseSuppressions(
    lock,
    rows.filter((row) => (isShared(row) ? !inUse.has(row.address) : groupOf(row) === group)),
    (row) => isShared(row) || row.kind === 'optOut',
  );
  await forgetAddresses(lock, keys, [group], redactor(keys));
}

/** One batch of a provider's suppressions, for those that are the group's or that its calls caused. */
export const forgetGroup = operation(
  'erasure.forgetGroup',
  'write',
  async (tx, { group, provider, after }: { group: string; provider: string; after: number }) => {
    const lock = await lockProvider(tx, provider);
    const rows = await tx.db.all<SuppressionRow>(
      sql`SELECT * FROM gatun.suppressions WHERE provider = ${provider} AND id > ${after} ORDER BY id LIMIT ${BATCH}`,
    );
    const own = rows.filter(
      (row) => presentSuppression(row).group === group || JSON.parse(row.origin ?? '{}').grp === group,
    );
    if (own.length > 0)
      await forgetForGroup(
        lock,
        group,
        own.map(({ address }) => address),
      );
    return { count: own.length, next: rows[BATCH - 1]?.id };
  },
);

/** For addresses that a group's messages had with a provider that they have left. */
export const forgetLeft = operation(
  'erasure.forgetLeft',
  'write',
  async (tx, { group, provider, keys }: { group: string; provider: string; keys: string[] }) =>
    forgetForGroup(await lockProvider(tx, provider), group, keys),
);
