import { groupBy, sum } from '../basics/collections.js';
import { must, notFound } from '../basics/errors.js';
import { formatId, type ParsedId } from '../basics/ids.js';
import { toPage } from '../basics/page.js';
import { isoTime } from '../basics/time.js';
import type { ProviderDescription } from '../dispatch/core.js';
import { holdsCovering } from '../dispatch/ledger/hold-rows.js';
import { Ledger } from '../dispatch/ledger/ledger.js';
import { noMessages, parseState } from '../dispatch/ledger/provider-state.js';
import { operation, readTime, type Tx } from '../dispatch/operation.js';
import { LANES } from '../rules/lanes.js';
import { Outlook } from '../status/outlook.js';
import { estimateFinish } from '../status/rates.js';
import { allOf, among, equals, sql } from '../store/sql.js';
import { closeFeed, type Feed, readFeeds, saveFeeds } from './feed.js';
import { moveUp } from './lines.js';
import { cohortName, type PublicationRow } from './rows.js';
import type { CohortProgress, Publication } from './types.js';

type Descriptions = Record<string, ProviderDescription>;

export function findPublication({ db }: Tx, { id, salt }: ParsedId): Promise<PublicationRow | undefined> {
  return db.one<PublicationRow>(sql`SELECT * FROM gatun.publications WHERE id = ${id} AND salt = ${salt}`);
}

export function feedsOf({ db }: Tx, publications: readonly number[]): Promise<Feed[]> {
  return readFeeds(db, sql`SELECT * FROM gatun.feeds WHERE publication ${among(publications)}`);
}

export const readProbe = operation('topics.readProbe', 'read', feedsOf);

export const getPublication = operation(
  'topics.getPublication',
  'read',
  async (tx, { id, providers }: { id: ParsedId; providers: Descriptions }) => {
    const row = await findPublication(tx, id);
    return row && (await present(tx, [row], providers)).get(row.id);
  },
);

export const listPublications = operation(
  'topics.listPublications',
  'read',
  async (tx, query: { topic?: string; limit: number; cursor?: number; providers: Descriptions }) => {
    const { topic, limit, cursor, providers } = query;
    const rows = await tx.db.all<PublicationRow>(sql`
      SELECT * FROM gatun.publications WHERE ${allOf(equals('topic', topic), cursor !== undefined && sql`id < ${cursor}`)}
      ORDER BY id DESC LIMIT ${limit + 1}`);
    const views = await present(tx, rows, providers);
    return toPage(
      rows,
      limit,
      ({ id }) => id,
      ({ id }) => must(views.get(id)),
    );
  },
);

/** Stops the expansion, and returns the providers whose queues may hold messages that were made already. */
export const stopPublication = operation('topics.stopPublication', 'write', async (tx, id: ParsedId) => {
  if (!(await findPublication(tx, id))) throw notFound('publication', formatId('pub', id.salt, id.id));
  const unfinished = (await feedsOf(tx, [id.id])).filter((feed) => left(feed) > 0);
  const providers = [...new Set(unfinished.map(({ provider }) => provider))].sort();
  for (const provider of providers) {
    const ledger = await Ledger.open(tx, provider);
    const feeds = (await feedsOf(tx, [id.id])).filter((feed) => feed.provider === provider);
    for (const feed of feeds) await closeFeed(ledger, feed, 'cancelled');
    saveFeeds(tx.db, feeds);
    moveUp(ledger, feeds);
    ledger.recall();
    await ledger.save();
  }
  if (providers.length > 0)
    tx.db.write(sql`UPDATE gatun.publications SET cancelled_at = ${tx.db.time} WHERE id = ${id.id}`);
  return providers;
});

/** Recipients whose outcome is still open. */
export function left({ stage, remaining, progress: { counts } }: Feed): number {
  return (stage === 'done' ? 0 : Math.max(1, remaining)) + counts.waiting + counts.sending;
}

async function present(
  tx: Tx,
  rows: readonly PublicationRow[],
  providers: Descriptions,
): Promise<Map<number, Publication>> {
  const { db } = tx;
  const [now, feeds] = await Promise.all([
    readTime(tx),
    feedsOf(
      tx,
      rows.map(({ id }) => id),
    ),
  ]);
  const unfinished = feeds.filter((feed) => left(feed) > 0);
  const names = [...new Set(unfinished.map(({ provider }) => provider))];
  const [states, holds] = await Promise.all([
    db.tuples<[string, string | null]>(
      sql`SELECT name, state FROM gatun.providers WHERE name ${among(names, 'text')}`,
    ),
    Promise.all(
      unfinished.map(({ provider, lane, terms }) =>
        db.one(
          sql`SELECT id ${holdsCovering({ provider, grp: '', lane, path: terms.source + terms.owner })} LIMIT 1`,
        ),
      ),
    ),
  ]);
  const held = new Set(unfinished.filter((_, index) => holds[index]));
  const stored = new Map(states);
  const outlooks = new Map(
    names.map((name) => [name, new Outlook(name, parseState(stored.get(name)), now, providers[name])]),
  );

  const byPublication = groupBy(feeds, ({ publication }) => publication);
  return new Map(
    rows.map((row) => {
      const own = byPublication.get(row.id) ?? [];
      const open = own.filter((feed) => left(feed) > 0);
      const isHeld = open.some((feed) => held.has(feed));
      const finishes = [...groupBy(open, ({ provider }) => provider)].map(([provider, each]) =>
        estimateFinish(must(outlooks.get(provider)), sum(each.map(left))),
      );
      const known = !isHeld && finishes.length > 0 && finishes.every((time) => time !== undefined);
      return [
        row.id,
        describe(
          row,
          own,
          isHeld ? 'held' : open.length > 0 ? 'sending' : undefined,
          known ? Math.max(...finishes) : undefined,
        ),
      ];
    }),
  );
}

function describe(
  row: PublicationRow,
  feeds: readonly Feed[],
  going: 'held' | 'sending' | undefined,
  finishAt?: number,
): Publication {
  const cohorts = feeds.map(describeCohort);
  const counts: Publication['counts'] = { ...noMessages(), skipped: 0 };
  for (const key of Object.keys(counts) as (keyof typeof counts)[])
    counts[key] = sum(cohorts.map((cohort) => cohort.counts[key]));
  return {
    id: formatId('pub', row.salt, row.id),
    topic: row.topic,
    lane: LANES[row.lane],
    state: row.cancelledAt !== null ? 'cancelled' : (going ?? (counts.expired > 0 ? 'expired' : 'finished')),
    createdAt: isoTime(row.createdAt),
    ...(row.expiresAt !== null && { expiresAt: isoTime(row.expiresAt) }),
    size: sum(cohorts.map(({ size }) => size)),
    counts,
    cohorts,
    ...(finishAt !== undefined && { estimatedFinishAt: isoTime(finishAt) }),
  };
}

function describeCohort({ provider, remaining, terms, progress: { counts, canary } }: Feed): CohortProgress {
  return {
    cohort: cohortName(terms),
    provider,
    // An address that is restored before its turn is reached too.
    size: Math.max(Math.min(terms.size, terms.sample ?? terms.size), remaining + sum(Object.values(counts))),
    counts: { ...counts, waiting: counts.waiting + remaining },
    canary: { state: canary?.state ?? 'none', sent: canary?.sent ?? 0, failed: canary?.failed ?? 0 },
  };
}
