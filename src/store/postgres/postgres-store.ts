import { randomUUID } from 'node:crypto';
import pg, { type Pool, type PoolClient } from 'pg';
import { GatunError, messageOf, must } from '../../basics/errors.js';
import type { Keyring } from '../../basics/keyring.js';
import type { Logger } from '../../basics/logger.js';
import { FORMAT_VERSION, formatVersion, migrate } from '../migrate.js';
import { sql } from '../sql.js';
import type { Committed, Db, Mode, RunOptions, Store, StoreOperation } from '../store.js';
import { borrow, unusable } from './borrow.js';
import { certificateAdvice } from './certificate-advice.js';
import { clientChannel } from './channel.js';
import { Deadlines, Silence } from './deadlines.js';
import { IdBlocks } from './id-blocks.js';
import { Listener } from './listener.js';
import { PostgresSession, Site } from './session.js';
import { discard, socketOf, stillConnecting } from './socket.js';

const OLDEST_VERSION = 140_000;
/** No such schema, no such table, and read-only. */
const UNUSABLE_TRANSACTION = ['3F000', '42P01', '25006'];
const DEADLOCK = '40P01';
const DISK_FULL = '53100';

export class PostgresStore<Context> implements Store<Context> {
  readonly dialect = 'postgres';
  readonly #pool: Pool;
  readonly #ownsPool: boolean;
  readonly #site: Site;
  readonly #context: Context;
  readonly #configured = new WeakSet<PoolClient>();
  /** How often a connection has gone silent, now and when each was last used. */
  #silences = 0;
  readonly #silencesAtUse = new WeakMap<PoolClient, number>();
  #listener: Listener | undefined;

  static async open<Context>(
    database: string | Pool,
    schema: string,
    context: Context,
    keyring: Keyring,
    logger?: Logger,
  ) {
    const store = new PostgresStore(database, schema, context, keyring, logger);
    try {
      await store.#prepare();
      return store;
    } catch (error) {
      await store.close();
      throw error;
    }
  }

  private constructor(
    database: string | Pool,
    schema: string,
    context: Context,
    keyring: Keyring,
    logger?: Logger,
  ) {
    this.#ownsPool = typeof database === 'string';
    this.#pool = typeof database === 'string' ? createPool(database) : database;
    this.#site = new Site(schema, new IdBlocks(), new Deadlines(this.#pool, logger), randomUUID(), keyring);
    this.#context = context;
  }

  get hearsHints(): boolean {
    return this.#listener?.connected ?? false;
  }

  async run<Input, Output>(
    { mode, run }: StoreOperation<Input, Output, Context>,
    input: Input,
    options: RunOptions,
  ): Promise<Committed<Output>> {
    const { transaction } = options;
    this.#listener?.noteUse();
    const work = (db: Db) => run(db, input, this.#context);
    if (transaction) {
      // Nothing is committed yet, so this process too must wait for the notification.
      const site = new Site(
        this.#site.schema,
        this.#site.ids,
        this.#site.deadlines,
        'caller',
        this.#site.keyring,
      );
      const { output } = await borrow(transaction, site, (channel) =>
        transact(new PostgresSession(channel, site, mode, options), work),
      ).catch((error: unknown) => {
        if (UNUSABLE_TRANSACTION.includes(sqlState(error))) throw unusable(error);
        throw error instanceof Silence ? unavailable(error) : explainFullDisk(error);
      });
      return { output, hints: [] };
    }
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#onConnection(mode, options, work);
      } catch (error) {
        if (sqlState(error) !== DEADLOCK || attempt === 5) throw error;
      }
    }
  }

  async listen(onHint: (topic: string) => void): Promise<void> {
    // A pool of one or two has no connection to spare.
    if (!this.#site.direct || this.#pool.options.max < 3) return;
    this.#listener = new Listener(this.#site, onHint);
    await this.#listener.connect();
  }

  beginClosing(): void {
    this.#site.deadlines.beginClosing();
  }

  async close(): Promise<void> {
    this.#listener?.close();
    if (!this.#ownsPool) return;
    const ended = this.#pool.end();
    // The pool would wait for these.
    for (const client of stillConnecting(this.#pool)) socketOf(client)?.destroy();
    await ended;
  }

  async #prepare(): Promise<void> {
    const { schema } = this.#site;
    let direct = false;
    await this.#onConnection('write', {}, async (db, client) => {
      const server = must(
        await db.one<{ pid: number; version: number; migrations: string | null }>(sql`
          SELECT pg_backend_pid() AS pid, current_setting('server_version_num')::int AS version,
            to_regclass(${`"${schema}".migrations`})::text AS migrations`),
      );
      if (server.version < OLDEST_VERSION) {
        throw new GatunError('incompatible_database', 'Gatun needs PostgreSQL 14 or newer.');
      }
      // A pooler makes up the process id that it tells its clients.
      direct = server.pid === (client as { processID?: number }).processID;
      // With nothing to migrate, a role needs no right to create anything.
      if (server.migrations && (await formatVersion(db)) === FORMAT_VERSION) return;
      db.beginLongWork();
      await db.all(sql`SELECT pg_advisory_xact_lock(hashtext(${`gatun ${schema}`}))`);
      if (!(await db.one(sql`SELECT 1 FROM pg_namespace WHERE nspname = ${schema}`))) {
        await db.script(`CREATE SCHEMA "${schema}"`);
      }
      await migrate(db);
    });
    this.#site.direct = direct;
    this.#site.exclusive = direct && this.#ownsPool;
  }

  async #onConnection<Output>(
    mode: Mode,
    options: RunOptions,
    work: (db: PostgresSession, client: PoolClient) => Promise<Output>,
  ): Promise<Committed<Output>> {
    const client = await this.#connect().catch((error: unknown) => {
      throw unavailable(error);
    });
    let lost = false;
    const onLost = () => {
      lost = true;
    };
    client.on('error', onLost);
    const session = new PostgresSession(clientChannel(client), this.#site, mode, options);
    try {
      if (this.#site.exclusive && !this.#configured.has(client)) {
        await session.configure();
        this.#configured.add(client);
      }
      return await transact(session, () => work(session, client));
    } catch (error) {
      if (error instanceof Silence) this.#silences++;
      lost ||= error instanceof Silence || session.isStuck;
      // With no room for its log the server stops, perhaps after the commit was written.
      lost ||= (error as { severity?: string }).severity === 'PANIC';
      // Connection faults, shutdowns, the idle timeout, and a primary that has become a replica.
      lost ||= /^(08|57P|25P03|25006)/.test(sqlState(error));
      if (!lost) throw explainFullDisk(error);
      this.#site.ids.forget();
      throw unavailable(error);
    } finally {
      if (lost) discard(client);
      else {
        client.off('error', onLost);
        this.#silencesAtUse.set(client, this.#silences);
        client.release();
      }
    }
  }

  /** Connections go silent together, and finding that out for each would take a deadline each. */
  async #connect(): Promise<PoolClient> {
    for (;;) {
      const client = await this.#site.deadlines.connect();
      if ((this.#silencesAtUse.get(client) ?? this.#silences) === this.#silences) return client;
      discard(client);
    }
  }
}

async function transact<Output>(
  session: PostgresSession,
  work: (db: Db) => Promise<Output>,
): Promise<Committed<Output>> {
  try {
    const output = await work(session);
    await session.commit();
    return { output, hints: [...session.hints] };
  } catch (error) {
    throw await session.rollBack(error);
  }
}

function createPool(connectionString: string): Pool {
  const pool = new pg.Pool({
    connectionString,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    allowExitOnIdle: true,
    // Longer than Gatun waits. It takes the waits that were given up out of the pool's line.
    connectionTimeoutMillis: 30_000,
    fallback_application_name: 'gatun',
  });
  // The pool drops an idle connection that breaks, and the next use makes another.
  return pool.on('error', () => {});
}

function sqlState(error: unknown): string {
  return error instanceof Error && 'severity' in error && 'code' in error ? String(error.code) : '';
}

function explainFullDisk(cause: unknown): unknown {
  if (sqlState(cause) !== DISK_FULL) return cause;
  return new GatunError('storage_full', "Nothing was stored, because PostgreSQL's disk is full.", { cause });
}

function unavailable(cause: unknown): GatunError {
  const first = cause instanceof AggregateError ? cause.errors[0] : cause;
  const reason = messageOf(first) + certificateAdvice(first);
  return new GatunError('storage_unavailable', `PostgreSQL cannot be reached: ${reason}`, { cause });
}
