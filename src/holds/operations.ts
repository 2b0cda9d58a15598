import { must, notFound } from '../basics/errors.js';
import { toPage } from '../basics/page.js';
import type { Extension } from '../dispatch/extension.js';
import {
  guardedBy,
  type HoldKey,
  type HoldRow,
  placeHold,
  presentHold,
  releaseHolds,
  TAGGED_SCOPES,
} from '../dispatch/ledger/hold-rows.js';
import { Ledger } from '../dispatch/ledger/ledger.js';
import type { Outcome } from '../dispatch/ledger/outcome.js';
import { CURABLE, replayFailed } from '../dispatch/ledger/replay.js';
import { operation, type Tx } from '../dispatch/operation.js';
import { DIRECT, groupOfScope, tagValue, unguarded } from '../dispatch/tags.js';
import { noteArrivals } from '../dispatch/turn/guard.js';
import { allOf, among, sql } from '../store/sql.js';
import { isLiftedWith, overlaps, sameScope } from './scopes.js';
import type { Resumed } from './types.js';

interface Pause {
  key: HoldKey;
  reason: string;
  author: string;
}

export const pause = operation('holds.pause', 'write', async (tx, { key, reason, author }: Pause) => {
  await checkExists(tx, key);
  // It takes no provider's lock, so it cannot be kept waiting. Leases are too short-lived to need recalling.
  const placed = await placeHold(tx, { ...key, kind: 'pause', reason, author });
  return presentHold(
    placed ?? must((await inForce(tx)).find((hold) => hold.kind === 'pause' && sameScope(hold, key))),
  );
});

/** Each scope is held once for each label, so a restart does not undo a resume. */
export const disarm = operation(
  'holds.disarm',
  'write',
  async (tx, { label, keys }: { label: string; keys: HoldKey[] }) => {
    for (const key of keys) {
      const first = await tx.db.one(sql`
      INSERT INTO gatun.meta (name, value) VALUES (${`disarmed ${key.lane}${key.tag} ${label}`}, '')
      ON CONFLICT DO NOTHING RETURNING name`);
      const reason = `Disarmed for "${label}". Resume it when you are ready.`;
      if (first) await placeHold(tx, { ...key, kind: 'disarm', reason, author: 'GATUN_DISARM' });
    }
  },
);

interface Resume {
  target: HoldKey | number;
  author: string;
  /** Those in the caller's config, which may not have had a turn yet. */
  providers: string[];
}

export const resume = operation(
  'holds.resume',
  'write',
  async (tx, { target, author, providers }: Resume): Promise<Resumed> => {
    const holds = await inForce(tx);
    const byId = typeof target === 'number';
    const scope = byId ? holds.find(({ id }) => id === target) : target;
    if (!scope) throw notFound('hold in force with the id', target);
    const chosen = holds.filter((hold) => (byId ? hold === scope : isLiftedWith(hold, scope)));
    if (chosen.length === 0) await checkExists(tx, scope);

    // Queues are woken under their providers' locks, so that none is parked by a turn that still saw the hold.
    const stored = (await tx.db.tuples<[string]>(sql`SELECT name FROM gatun.providers`)).flat();
    const affected = chosen.flatMap(({ provider }) => provider || [...providers, ...stored]);
    const ledgers: Ledger[] = [];
    for (const provider of [...new Set(affected)].sort()) ledgers.push(await Ledger.open(tx, provider));
    const released = await releaseHolds(tx, sql`id ${among(chosen.map(({ id }) => id))}`, author);

    let replayed = 0;
    for (const ledger of ledgers) {
      const own = released.filter(({ provider }) => (provider || ledger.provider) === ledger.provider);
      for (const hold of own) replayed += await forgive(ledger, hold);
      for (const extension of tx.extensions) replayed += (await extension.released?.(ledger, own)) ?? 0;
      // A guard that stays may now have a message that it can probe with.
      noteArrivals(ledger);
      ledger.wakeAllQueues();
      ledger.ring();
      await ledger.save();
    }
    const remaining = holds.filter((hold) => !chosen.includes(hold) && overlaps(hold, scope));
    return { released: released.map(presentHold), remaining: remaining.map(presentHold), replayed };
  },
);

export const listHolds = operation(
  'holds.list',
  'read',
  async ({ db }, { active, limit, cursor }: { active?: boolean; limit: number; cursor?: number }) => {
    const state = active !== undefined && (active ? sql`released_at IS NULL` : sql`released_at IS NOT NULL`);
    const rows = await db.all<HoldRow>(sql`
      SELECT * FROM gatun.holds WHERE ${allOf(state, cursor !== undefined && sql`id < ${cursor}`)}
      ORDER BY id DESC LIMIT ${limit + 1}`);
    return toPage(rows, limit, ({ id }) => id, presentHold);
  },
);

export const holdsExtension: Extension = { operations: [pause, disarm, resume, listHolds] };

function inForce({ db }: Tx): Promise<HoldRow[]> {
  return db.all<HoldRow>(sql`SELECT * FROM gatun.holds WHERE released_at IS NULL`);
}

async function checkExists(tx: Tx, { tag }: HoldKey): Promise<void> {
  for (const kind of TAGGED_SCOPES) {
    const name = tagValue(tag, kind);
    for (const { exists } of tx.extensions) {
      if (name && (await exists?.[kind]?.(tx, name)) === false) throw notFound(kind, name);
    }
  }
}

/** Forgets what led to one of Gatun's own holds, and replays the direct sends that failed on the way there. */
async function forgive(ledger: Ledger, hold: HoldRow): Promise<number> {
  const { kind, lane, since } = hold;
  if (kind !== 'guard' && kind !== 'misconfigured') return 0;
  const grp = groupOfScope(hold.grp);
  await ledger.groups.load([grp]);
  for (const health of [grp ? undefined : ledger.state.health, ledger.groups.get(grp).state.health]) {
    if (kind === 'guard') delete health?.tallies?.[lane];
    else if (health?.outage?.kind === 'misconfigured')
      Object.assign(health, { outage: undefined, allowance: 1 });
  }
  if (kind !== 'guard') return 0;
  // Also the suspects whose message is not replayed, because a run or a fallback has consumed it.
  ledger.db.write(sql`
    DELETE FROM gatun.suppressions
    WHERE provider = ${hold.provider} AND grp = ${hold.grp} AND kind = 'suspect' AND created_at >= ${since}`);
  const failed = await ledger.db.all<Outcome>(sql`
    SELECT * FROM gatun.outcomes WHERE state = 'failed' AND finished_at >= ${since} AND ${CURABLE} AND ${guardedBy(hold)}
    ORDER BY finished_at`);
  return replayFailed(
    ledger,
    failed.filter(({ source }) => unguarded(source).startsWith(DIRECT)),
  );
}
