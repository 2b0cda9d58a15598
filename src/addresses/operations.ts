import { lockProvider, operation } from '../core/index.js';
import { sql } from '../store/sql.js';
import { listPending } from '../topics/pending.js';
import { messageAddresses } from './messages.js';
import { subscriptionAddresses } from './subscriptions.js';
import { suppressedAddresses } from './suppressions.js';
import type { AddressTable, NewKeys } from './table.js';

/** Opt-outs come first, so that each subscription meets them under its new key. */
export const TABLES = ['suppressions', 'subscriptions', 'messages'] as const;
type TableName = (typeof TABLES)[number];

const BY_NAME: Record<TableName, AddressTable<unknown>> = {
  suppressions: suppressedAddresses,
  subscriptions: subscriptionAddresses,
  messages: messageAddresses,
};

export interface Batch {
  table: TableName;
  provider: string;
  /** Where the last batch ended. Empty for the first. */
  after: unknown[];
}

/** The stored key and the given form of each address in a batch. */
export const readAddresses = operation('addresses.read', 'read', async (tx, batch: Batch) => {
  const table = BY_NAME[batch.table];
  const { rows, next } = await table.read(tx, batch.provider, batch.after);
  return { addresses: rows.flatMap((row) => table.addressesOf(row, batch.provider)), next };
});

export const storeKeys = operation(
  'addresses.store',
  'write',
  async (tx, batch: Batch & { keys: NewKeys }) => {
    const table = BY_NAME[batch.table];
    const { provider, after, keys } = batch;
    await lockProvider(tx, provider);
    const { rows } = await table.read(tx, provider, after);
    const isStale = (row: unknown) =>
      table.addressesOf(row, provider).some(([key, given]) => (keys.get(given) ?? key) !== key);
    await table.store(tx, provider, rows.filter(isStale), keys);
  },
);

const PREFIX = 'address keys ';

export const readKeyings = operation('addresses.keyings', 'poll', async ({ db }, _: undefined) => {
  const rows = await db.tuples<[string, string]>(
    sql`SELECT name, value FROM gatun.meta WHERE name >= ${PREFIX} AND name < ${`${PREFIX}~`}`,
  );
  return new Map(rows.map(([name, keying]) => [name.slice(PREFIX.length), keying]));
});

export const saveKeying = operation(
  'addresses.saveKeying',
  'write',
  async ({ db }, { provider, keying }: { provider: string; keying: string }) => {
    db.write(sql`
      INSERT INTO gatun.meta (name, value) VALUES (${PREFIX + provider}, ${keying})
      ON CONFLICT (name) DO UPDATE SET value = excluded.value`);
  },
);

export const addressOperations = [readAddresses, storeKeys, readKeyings, saveKeying, listPending];
