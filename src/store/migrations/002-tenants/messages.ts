import { NEVER } from '../../../basics/time.js';
import { forEach, insert, sql } from '../../sql.js';
import type { Db } from '../../store.js';
import { inBatches, type OldSpan, readTags, toSpan } from './format-1.js';

export async function moveMessages(db: Db): Promise<void> {
  const columns = {
    id: 'int',
    salt: 'int',
    lane: 'int',
    cost: 'int',
    provider: 'text',
    grp: 'text',
    sendAt: 'real',
    ttl: 'real',
    runId: 'text',
    publicationId: 'text',
    cohort: 'int',
  } as const;
  for await (const batch of inBatches<{ id: number; envelope: string }>(
    db,
    'id, envelope',
    'old_messages',
    'id',
  )) {
    const rows = batch.map(({ id, envelope }) => {
      const [provider, lane, salt, grp, owner, cost, sendAt, ttl] = JSON.parse(envelope);
      const { run, publication, cohort } = readTags(owner);
      return {
        id,
        salt,
        lane,
        cost,
        provider,
        grp,
        sendAt,
        ttl,
        runId: run,
        publicationId: publication,
        cohort: cohort && Number(cohort),
      };
    });
    // The payloads stay inside the database.
    db.write(sql`
      INSERT INTO gatun.messages (id, salt, lane, cost, provider, grp, send_at, ttl, run_id, publication_id, cohort,
        created_at, subscriber, address, extra, payload)
      ${forEach(
        rows,
        columns,
        (row) => sql`
        SELECT id, ${row.salt}, ${row.lane}, ${row.cost}, ${row.provider}, ${row.grp}, ${row.sendAt}, ${row.ttl},
          ${row.runId}, ${row.publicationId}, ${row.cohort}, created_at, subscriber, address, extra, payload
        FROM gatun.old_messages WHERE id = ${row.id}`,
      )}`);
  }
}

const RANGE = { lastId: 'int', count: 'int', provider: 'text', lane: 'int' } as const;
const WAITING = {
  ...RANGE,
  grp: 'text',
  source: 'text',
  owner: 'text',
  stage: 'text',
  rank: 'real',
  delay: 'real',
  wakeAt: 'real',
  expiresAt: 'real',
  fallbackAt: 'real',
  cost: 'int',
  bytes: 'int',
  salt: 'int',
  attempts: 'text',
  counted: 'int',
  deadline: 'real',
  schedule: 'text',
  publicationId: 'text',
} as const;
const QUEUE = {
  grp: 'text',
  provider: 'text',
  lane: 'int',
  source: 'text',
  cohort: 'int',
  topic: 'text',
} as const;

/** Every queue is put in line. The first turns then park or rest those that are held or limited. */
export async function moveSpans(db: Db): Promise<void> {
  for await (const batch of inBatches<OldSpan>(db, '*', 'spans', 'last_id')) {
    const spans = batch.map(toSpan);
    const inbox = spans
      .filter(({ stage }) => stage === 'new')
      .map((span) => ({
        ...span,
        messages: span.count,
        acceptedAt: span.rank,
        dueAt: span.rank,
        spans: JSON.stringify([span]),
      }));
    const waiting = spans.filter(({ stage }) => stage !== 'new').map(toWaitingRow);
    const queues = waiting.filter(({ stage }) => stage === 'ready');
    if (inbox.length > 0)
      db.write(
        insert(
          'inbox',
          inbox,
          { ...RANGE, messages: 'int', acceptedAt: 'real', dueAt: 'real', spans: 'text' },
          { size: 1 },
        ),
      );
    if (waiting.length > 0) db.write(insert('waiting', waiting, WAITING));
    if (queues.length > 0)
      db.write(
        sql`${insert('queues', queues, QUEUE, { readyAt: db.time, sequence: 0 })} ON CONFLICT DO NOTHING`,
      );
  }
}

function toWaitingRow(span: ReturnType<typeof toSpan>) {
  const { source, owner, attempts, expiresAt = NEVER, fallbackAt = NEVER } = span;
  const key = JSON.stringify(source);
  const deadline = Math.min(expiresAt, fallbackAt);
  return {
    ...span,
    source: key === '{}' ? '' : key,
    owner: owner && JSON.stringify(owner),
    attempts: attempts && JSON.stringify(attempts),
    counted: span.counted ? 1 : null,
    deadline: deadline < NEVER && span.stage !== 'pulled' ? deadline : null,
    schedule: owner?.kind === 'run' || span.provider.startsWith('@') ? null : source.schedule,
    publicationId: owner?.kind === 'publication' ? owner.id : null,
    cohort: source.cohort,
    topic: source.topic,
  };
}

export async function moveLeases(db: Db): Promise<void> {
  for (const [worker, turn, old] of await db.tuples<[string, number, string]>(
    sql`SELECT seat, turn, spans FROM gatun.old_leases`,
  )) {
    const spans = JSON.stringify(JSON.parse(old).map(toSpan));
    db.write(
      sql`INSERT INTO gatun.leases (worker, turn, leased_at, spans) VALUES (${worker}, ${turn}, ${db.time}, ${spans})`,
    );
  }
}

export async function moveOutcomes(db: Db): Promise<void> {
  const columns = { lastId: 'int', publicationId: 'text', cohort: 'int', replay: 'text' } as const;
  type Old = { lastId: number; owner: string; replay: string | null };
  for await (const batch of inBatches<Old>(db, 'last_id, owner, replay', 'old_outcomes', 'last_id')) {
    const rows = batch.map(({ lastId, owner, replay }) => {
      const { publication, cohort } = readTags(owner);
      return {
        lastId,
        publicationId: publication,
        cohort: cohort && Number(cohort),
        replay: replay && JSON.stringify(toSpan(JSON.parse(replay))),
      };
    });
    db.write(sql`
      INSERT INTO gatun.outcomes (last_id, count, provider, lane, grp, publication_id, cohort, state, cause, detail,
        finished_at, erase_at, calls, replay)
      ${forEach(
        rows,
        columns,
        (row) => sql`
        SELECT last_id, count, provider, lane, CASE WHEN state <> 'sent' THEN grp END, ${row.publicationId}, ${row.cohort},
          state, cause, detail, finished_at, erase_at, substr(calls, 2, length(calls) - 2), ${row.replay}
        FROM gatun.old_outcomes WHERE last_id = ${row.lastId}`,
      )}`);
  }
}
