import { GatunError, invalid } from '../../basics/errors.js';
import type { Transaction } from '../store.js';
import { type Channel, clientChannel, libraryChannel } from './channel.js';
import { Silence } from './deadlines.js';
import { recognise } from './libraries.js';
import type { Site } from './session.js';

const lastUse = new WeakMap<object, Promise<unknown>>();

const NOT_A_TRANSACTION =
  'give an open transaction of Prisma, Drizzle, Kysely, postgres.js or Knex, or a pg client on which BEGIN has ' +
  'finished; a pool or a root client would commit at once';

/**
 * Runs `use` in the caller's transaction, after whatever Gatun is already doing there. Were two to overlap,
 * the one that failed would roll back the savepoint of the one that did not.
 */
export function borrow<Result>(
  transaction: Transaction,
  site: Site,
  use: (channel: Channel) => Promise<Result>,
): Promise<Result> {
  const known = recognise(transaction);
  if (!known) throw invalid('transaction', NOT_A_TRANSACTION);
  const channel = typeof known === 'function' ? libraryChannel(known) : clientChannel(known);
  const status = channel.client?.getTransactionStatus?.();
  // One that has never connected would keep its queries for ever.
  if (status === 'I' || status === null) throw invalid('transaction', NOT_A_TRANSACTION);

  const key = channel.client ?? transaction;
  const result = (lastUse.get(key) ?? Promise.resolve()).then(async () => {
    if (status !== 'T') await requireOpen(channel, site);
    return use(channel);
  });
  lastUse.set(
    key,
    result.catch(() => {}),
  );
  return result;
}

/** It is the lock that any insert takes, but PostgreSQL refuses to take it outside a transaction. */
async function requireOpen(channel: Channel, site: Site): Promise<void> {
  const locking = channel.script(site.qualify('LOCK TABLE gatun.inbox IN ROW EXCLUSIVE MODE'));
  await site.deadlines
    .answer(channel.client, locking, { direct: false, borrowed: true })
    .catch((cause: unknown) => {
      throw cause instanceof Silence ? cause : unusable(cause);
    });
}

export function unusable(cause: unknown): GatunError {
  const problem = "it has ended or failed, is read-only, or is not on Gatun's PostgreSQL database";
  return new GatunError('invalid', `transaction: ${problem}`, { field: 'transaction', cause });
}
