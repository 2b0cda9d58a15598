import { formatId, parseId } from '../basics/ids.js';
import {
  BATCH,
  ERASED,
  EVENTS_TOPIC,
  erasedForm,
  type GatunEvent,
  type Lock,
  operation,
  readTraces,
  STRETCH,
  type Tx,
} from '../core/index.js';
import { among, sql } from '../store/sql.js';
import { feedsOf, updateFeeds } from '../topics/feed.js';

const numberOf = (publicId: string) => parseId('pub', publicId)?.id ?? 0;

export async function erasedAmong({ db }: Tx, publicIds: readonly string[]): Promise<string[]> {
  const rows = await db.tuples<[number, number]>(
    sql`SELECT salt, id FROM gatun.publications WHERE id ${among(publicIds.map(numberOf))} AND extra = ${ERASED}`,
  );
  return rows.map(([salt, id]) => formatId('pub', salt, id));
}

/** A canary quotes its last failure. */
export async function rewordCanaries(
  { tx, db, provider }: Lock,
  publicIds: readonly string[],
  redact: (text: string) => string,
): Promise<void> {
  const feeds = await feedsOf(tx, [...new Set(publicIds)].map(numberOf));
  const quoting = feeds.filter((feed) => feed.provider === provider && feed.progress.canary?.lastFailure);
  for (const {
    progress: { canary },
  } of quoting)
    if (canary?.lastFailure) canary.lastFailure = redact(canary.lastFailure);
  updateFeeds(db, quoting);
}

/** A group's publications in the next stretch of all. */
export const findPublications = operation(
  'erasure.findPublications',
  'read',
  async ({ db }, { group, after }: { group: string; after: number }) => {
    const [[upTo] = []] = await db.tuples<[number | null]>(sql`
      SELECT MAX(id) FROM (SELECT id FROM gatun.publications WHERE id > ${after} ORDER BY id LIMIT ${STRETCH}) AS stretch`);
    const rows = await db.tuples<[number]>(sql`
      SELECT id FROM gatun.publications
      WHERE id > ${after} AND id <= ${upTo ?? 0} AND grp = ${group} AND COALESCE(extra, '') <> ${ERASED} ORDER BY id LIMIT ${BATCH}`);
    return { rows: rows.flat(), next: rows[BATCH - 1]?.[0] ?? upTo ?? undefined };
  },
);

export interface StoredEvent {
  id: number;
  event: GatunEvent;
  /** It is about a message that has been erased. */
  isOfErased: boolean;
}

/** The next batch of what was published on `gatun.events`. */
export const findEvents = operation(
  'erasure.findEvents',
  'read',
  async (tx, { after }: { after: number }) => {
    const stored = await tx.db.tuples<[number, string | null]>(sql`
    SELECT id, payload FROM gatun.publications WHERE topic = ${EVENTS_TOPIC} AND id > ${after} ORDER BY id LIMIT ${BATCH}`);
    const events = stored.flatMap(([id, payload]) =>
      payload ? { id, event: JSON.parse(payload) as GatunEvent } : [],
    );
    const messageOf = (event: GatunEvent) =>
      ('id' in event && tx.db.keyring.ids.parseMessage(event.id)?.id) || 0;
    const traces = await readTraces(
      tx,
      events.map(({ event }) => messageOf(event)),
    );
    const erased = new Set(traces.filter(({ extra }) => extra === ERASED).map(({ id }) => id));
    const rows = events.map(
      (each): StoredEvent => ({ ...each, isOfErased: erased.has(messageOf(each.event)) }),
    );
    return { rows, next: stored[BATCH - 1]?.[0] };
  },
);

/** Those of these keys under which a suppression is kept as a hash. */
export const findHashed = operation('erasure.findHashed', 'read', async ({ db }, keys: string[]) => {
  const rows = await db.tuples<[string]>(
    sql`SELECT address FROM gatun.suppressions WHERE address ${among(keys.map(erasedForm), 'text')}`,
  );
  const hashes = new Set(rows.flat());
  return keys.filter((key) => hashes.has(erasedForm(key)));
});

/** Those of these publications that may still make messages. */
export const findUnfinished = operation('erasure.findUnfinished', 'read', async (tx, ids: number[]) => {
  const open = (await feedsOf(tx, ids)).filter(({ stage }) => stage !== 'done');
  const later = await tx.db.tuples<[number, number]>(sql`
    SELECT salt, id FROM gatun.publications WHERE id ${among(ids)} AND due_at IS NOT NULL AND started_at IS NULL`);
  return [
    ...new Set(open.map(({ terms }) => terms.owner.id)),
    ...later.map(([salt, id]) => formatId('pub', salt, id)),
  ];
});

/** From now on, none of their deliveries starts. */
export const erasePublications = operation(
  'erasure.erasePublications',
  'write',
  async ({ db }, ids: number[]) => {
    db.write(sql`
    UPDATE gatun.publications SET payload = NULL, payloads = NULL, attributes = '{}', extra = ${ERASED} WHERE id ${among(ids)}`);
  },
);
