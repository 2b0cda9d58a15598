import { must } from '../basics/errors.js';
import {
  copyToDeadLetter,
  type Lock,
  type Move,
  publicationOf,
  readRecipients,
  type SubscriptionKey,
  singles,
} from '../core/index.js';
import { forEach, sql } from '../store/sql.js';
import { extraOf, mayHave, subscriptionId } from '../topics/rows.js';

/** Copies each delivery that has just failed to its subscription's dead-letter queue, if it has one. */
export async function copyFailedDeliveries({ tx, db }: Lock, moves: readonly Move[]): Promise<void> {
  const failed = moves.flatMap(({ span, to }) =>
    to === 'failed' && publicationOf(span.owner) && !span.source.sample ? singles(span) : [],
  );
  if (failed.length === 0) return;
  const spans = new Map(failed.map((span) => [span.lastId, span]));
  const recipients = await readRecipients(tx, [...spans.keys()]);
  // This very failure may have ended the subscription, so one that has ended counts too.
  const found = await db.all<SubscriptionKey & { id: number; owner: string; extra: string }>(
    forEach(
      recipients,
      { id: 'int', cohort: 'int', subscriber: 'int' },
      ({ id, cohort, subscriber }) => sql`
      SELECT ${id} AS id, cohort, position, owner, extra FROM gatun.subscriptions
      WHERE cohort = ${cohort} AND position = ${subscriber} AND ${mayHave(sql`extra`, 'deadLetter')}`,
    ),
  );
  const letters = found.flatMap((row) => {
    const { deadLetter: provider, data } = extraOf(row);
    // The options are the failed provider's own, and may hold the subscriber's credentials.
    const instead = { subscription: { id: subscriptionId(db, row), data }, options: undefined };
    return provider ? { span: must(spans.get(row.id)), provider, ttl: undefined, instead } : [];
  });
  await copyToDeadLetter(tx, letters);
}
