import type { ClientBase, Pool, PoolClient } from 'pg';
import { monotonic } from '../../basics/clock.js';
import type { Logger } from '../../basics/logger.js';
import { SECOND } from '../../basics/time.js';
import { stillBusy } from './activity.js';
import { socketOf, stillConnecting } from './socket.js';

// All in seconds.
const ANSWER_DEADLINE = 10;
const CONNECT_DEADLINE = 20;
/** After this much silence, the server is asked whether it is still working. */
const ASK_AFTER = 4;
/** For `long` work when the server cannot be asked, as when it has no connection to spare. */
const LONG_DEADLINE = 600;
/** Bytes a second. A socket shows no progress within one write, so a large one gets time by its size. */
const SLOWEST_UPLOAD = 500_000;

/** A wait has passed its deadline. */
export class Silence extends Error {}

export interface TripOptions {
  /** False if the client may be connected to a pooler. */
  direct: boolean;
  /** The client is the caller's, and takes no place in the pool. */
  borrowed?: boolean;
  long?: boolean;
}

interface Wait {
  /** Seconds since the last sign of life. */
  quiet: number;
  fail(error: Silence): void;
}

interface Trip extends Wait {
  client: ClientBase | undefined;
  options: TripOptions;
  sentAt: number;
  logged?: boolean;
  traffic: number;
  /** The server has said that it is doing nothing for this client. */
  idle: boolean;
}

/**
 * Ends waits on a database that has gone silent, and lets those go on that it is working on. One timer counts the
 * seconds for all. A process that was frozen counts none, so it does not blame the database when it wakes.
 */
export class Deadlines {
  readonly #pool: Pool;
  readonly #logger: Logger | undefined;
  readonly #trips = new Set<Trip>();
  readonly #checkouts = new Set<Wait>();
  readonly #connectingFor = new WeakMap<ClientBase, number>();
  #timer: NodeJS.Timeout | undefined;
  #asking: { seconds: number; abort: AbortController } | undefined;
  #closing = false;
  #gaveUp: Silence | undefined;

  constructor(pool: Pool, logger: Logger | undefined) {
    this.#logger = logger;
    this.#pool = pool;
  }

  /** Takes a connection from the pool, which may have to make one or wait for one. */
  connect(): Promise<PoolClient> {
    if (this.#gaveUp) return Promise.reject(this.#gaveUp);
    return new Promise((resolve, reject) => {
      let late = false;
      const fail = (error: Silence) => {
        late = true;
        reject(error);
      };
      const connecting = this.#pool.connect();
      // It stays in the set past its deadline, since the pool may yet start a connection for it that hangs.
      const wait = { quiet: 0, fail };
      this.#checkouts.add(wait);
      this.#start();
      connecting.then(
        (client) => {
          this.#checkouts.delete(wait);
          if (late) client.release();
          else resolve(client);
        },
        (error: unknown) => {
          this.#checkouts.delete(wait);
          reject(error);
        },
      );
    });
  }

  /** Rejects with `Silence` if `answer` is not going to come. The client is left as it is. */
  answer<Result>(
    client: ClientBase | undefined,
    answer: Promise<Result>,
    options: TripOptions,
  ): Promise<Result> {
    return new Promise((resolve, fail) => {
      const trip = { client, options, fail, quiet: 0, sentAt: monotonic(), traffic: 0, idle: false };
      this.#trips.add(trip);
      this.#start();
      answer.then(
        (result) => {
          this.#trips.delete(trip);
          resolve(result);
        },
        (error: unknown) => {
          this.#trips.delete(trip);
          fail(error);
        },
      );
    });
  }

  /** From now on, a database that is found silent is not tried again, and no lock is waited for without end. */
  beginClosing(): void {
    this.#closing = true;
  }

  #start(): void {
    this.#timer ??= setInterval(() => this.#tick(), SECOND).unref();
  }

  #tick(): void {
    if (this.#asking && ++this.#asking.seconds >= ANSWER_DEADLINE - ASK_AFTER) this.#asking.abort.abort();
    for (const trip of this.#trips) this.#checkTrip(trip);
    if (this.#checkouts.size > 0) this.#checkCheckouts();
    if (!this.#asking) void this.#ask();
    if (this.#trips.size + this.#checkouts.size > 0 || this.#asking) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #checkTrip(trip: Trip): void {
    const { bytesRead = 0, writableLength = 0 } = socketOf(trip.client) ?? {};
    const traffic = bytesRead - writableLength;
    if (traffic !== trip.traffic) Object.assign(trip, { traffic, quiet: 0, idle: false });
    const deadline = trip.options.long && !trip.idle ? LONG_DEADLINE : ANSWER_DEADLINE;
    if (++trip.quiet < deadline + writableLength / SLOWEST_UPLOAD) return;
    const silence = new Silence(`no answer in ${trip.quiet} s`);
    this.#trips.delete(trip);
    trip.fail(silence);
    // If the server could be asked, a new connection will work.
    if (!trip.idle) this.#giveUpIfClosing(silence);
  }

  #checkCheckouts(): void {
    const deadline = this.#closing ? ANSWER_DEADLINE : CONNECT_DEADLINE;
    for (const wait of this.#checkouts) {
      if (++wait.quiet < deadline) continue;
      const silence = new Silence(`no connection in ${wait.quiet} s; it is silent, or the pool is used up`);
      wait.quiet = Number.NEGATIVE_INFINITY;
      wait.fail(silence);
      this.#giveUpIfClosing(silence);
    }
    // By default a pool waits for ever to connect, so silent attempts would take all its places for good.
    for (const client of stillConnecting(this.#pool)) {
      const seconds = (this.#connectingFor.get(client) ?? 0) + 1;
      this.#connectingFor.set(client, seconds);
      if (seconds >= deadline) socketOf(client)?.destroy();
    }
  }

  #giveUpIfClosing(silence: Silence): void {
    if (!this.#closing || this.#gaveUp) return;
    this.#gaveUp = silence;
    this.#asking?.abort.abort();
    for (const wait of [...this.#trips, ...this.#checkouts]) wait.fail(silence);
    this.#trips.clear();
  }

  async #ask(): Promise<void> {
    const trips = [...this.#trips].filter(({ quiet }) => quiet >= ASK_AFTER);
    if (trips.length === 0) return;
    const abort = new AbortController();
    this.#asking = { seconds: 0, abort };
    const suspects = trips.map((trip) => ({
      trip,
      client: trip.client,
      direct: trip.options.direct,
      seconds: (monotonic() - trip.sentAt) / SECOND,
    }));
    const options = { signal: abort.signal, orBlocked: !this.#closing };
    // With no answer, the deadlines run on.
    const busy = await stillBusy(this.#pool, suspects, options).catch(() => undefined);
    this.#asking = undefined;
    if (!busy) return;
    for (const trip of trips) trip.idle = true;
    for (const { trip } of busy) {
      if (!trip.logged)
        this.#logger?.warn({}, 'A statement is slow or blocked in PostgreSQL, and Gatun waits for it.');
      Object.assign(trip, { quiet: 0, idle: false, logged: true });
      // Those in line for the pool may be waiting for this very connection.
      if (!trip.options.borrowed) for (const wait of this.#checkouts) wait.quiet = Math.min(wait.quiet, 0);
    }
  }
}
