import { conflict, GatunError } from '../basics/errors.js';
import { lockProvider, type SubscriptionKey, type Tx } from '../core/index.js';
import { FOR_UPDATE, sql } from '../store/sql.js';
import { lockSingles } from '../topics/cohorts.js';
import { findSubscriptions, type NamedRow } from '../topics/read-subscriptions.js';
import { byKey } from '../topics/rows.js';

export function requireActive(isActive: boolean): void {
  if (!isActive) throw conflict('subscription', 'is not active; enable it first');
}

export async function existingSubscription(tx: Tx, key: SubscriptionKey): Promise<NamedRow> {
  const [row] = await findSubscriptions(tx, byKey(key));
  if (!row) throw new GatunError('not_found', 'The subscription has been removed.');
  return row;
}

/** Locks a subscription's provider, its topic's subscriptions there and its own row, in the order that all others keep. */
export async function lockSubscription(tx: Tx, key: SubscriptionKey) {
  const { provider, topicId } = await existingSubscription(tx, key);
  const lock = await lockProvider(tx, provider);
  await lockSingles(tx, topicId, provider);
  await tx.db.one(sql`SELECT 1 FROM gatun.subscriptions WHERE ${byKey(key)} ${FOR_UPDATE}`);
  return { lock, row: await existingSubscription(tx, key) };
}
