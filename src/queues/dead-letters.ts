import { must } from '../basics/errors.js';
import { isOwnedSalt } from '../basics/public-ids.js';
import {
  copyToDeadLetter,
  type Lock,
  type Move,
  publicationOf,
  readContents,
  readRecipients,
  type Span,
  type SubscriptionKey,
  singles,
} from '../core/index.js';
import { forEach, sql } from '../store/sql.js';
import { extraOf, mayHave } from '../topics/rows.js';

type Settings = SubscriptionKey & { id: number; extra: string | null };

/** Copies each delivery that has just failed to its subscription's dead-letter queue, if it has one. */
export async function copyFailedDeliveries(lock: Lock, moves: readonly Move[]): Promise<void> {
  const failed = moves.flatMap(({ span, to }) =>
    to === 'failed' && publicationOf(span.owner) && !span.source.sample ? singles(span) : [],
  );
  if (failed.length === 0) return;
  const spans = new Map(failed.map((span) => [span.lastId, span]));
  const found = await (lock.isPullQueue ? settingsAsDelivered : settingsNow)(lock, failed);
  const letters = found.flatMap((row) => {
    const { deadLetter: provider, data } = extraOf(row);
    const span = must(spans.get(row.id));
    const id = lock.db.keyring.ids.subscription(row, isOwnedSalt(span.salt));
    // The options are the failed provider's own, and may hold the subscriber's credentials.
    const instead = { subscription: { id, data }, options: undefined };
    return provider ? { span, provider, ttl: undefined, instead } : [];
  });
  await copyToDeadLetter(lock.tx, letters);
}

/** This very failure may have ended the subscription, so one that has ended counts too. */
async function settingsNow({ tx, db }: Lock, failed: readonly Span[]): Promise<Settings[]> {
  return db.all<Settings>(
    forEach(
      await readRecipients(
        tx,
        failed.map(({ lastId }) => lastId),
      ),
      { id: 'int', cohort: 'int', subscriber: 'int' },
      ({ id, cohort, subscriber }) => sql`
      SELECT ${id} AS id, cohort, position, extra FROM gatun.subscriptions
      WHERE cohort = ${cohort} AND position = ${subscriber} AND ${mayHave(sql`extra`, 'deadLetter')}`,
    ),
  );
}

/** A delivery to a queue may outlive its subscription, and then has the only copy of the settings. */
async function settingsAsDelivered({ tx }: Lock, failed: readonly Span[]): Promise<Settings[]> {
  const { extras, subscribers } = await readContents(tx, failed);
  return failed.flatMap(({ lastId: id, owner }, index) => {
    const position = subscribers[index];
    return position
      ? { id, cohort: must(publicationOf(owner)).cohort, position, extra: extras[index] ?? null }
      : [];
  });
}
