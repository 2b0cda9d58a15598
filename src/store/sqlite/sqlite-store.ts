import { randomUUID } from 'node:crypto';
import type { FSWatcher } from 'node:fs';
import { resolve } from 'node:path';
import { GatunError, invalid } from '../../basics/errors.js';
import type { Keyring } from '../../basics/keyring.js';
import type { Committed, RunOptions, Store, StoreOperation } from '../store.js';
import { watchHintFile } from './hint-file.js';
import { ThreadHandle } from './thread-handle.js';

/** A SQLite file, which has a storage thread to itself while it is open. */
export class SqliteStore<Context> implements Store<Context> {
  readonly dialect = 'sqlite';
  readonly #path: string;
  readonly #sender = randomUUID();
  readonly #thread: ThreadHandle;
  #closed: Promise<void> | undefined;
  #watcher: FSWatcher | undefined;

  /** `entry` is a module that calls `serveSqlite`. */
  static async open<Context>(path: string, entry: URL, { keys }: Keyring): Promise<SqliteStore<Context>> {
    const store = new SqliteStore<Context>(resolve(path), ThreadHandle.take(entry));
    await store.#thread.ask({ path: store.#path, sender: store.#sender, keys });
    return store;
  }

  private constructor(path: string, thread: ThreadHandle) {
    this.#path = path;
    this.#thread = thread;
  }

  get hearsHints(): boolean {
    return this.#watcher !== undefined;
  }

  run<Input, Output>(
    { name }: StoreOperation<Input, Output, Context>,
    input: Input,
    { now, transaction }: RunOptions,
  ): Promise<Committed<Output>> {
    if (transaction)
      throw invalid(
        'transaction',
        'only PostgreSQL can join your transaction, since on SQLite an open one would stop every worker; commit, and then call without it',
      );
    if (this.#closed) throw new GatunError('closed', 'This Gatun instance is closed.');
    return this.#thread.ask([name, input, now]);
  }

  async listen(listener: (topic: string) => void): Promise<void> {
    try {
      this.#watcher = watchHintFile(this.#path, this.#sender, listener);
      this.#watcher.on('error', () => {
        this.#watcher = undefined;
      });
    } catch {
      // The system is out of watches, or has none. Polling takes over.
    }
  }

  /** A file cannot go silent. */
  beginClosing(): void {}

  close(): Promise<void> {
    this.#watcher?.close();
    this.#closed ??= this.#thread.release();
    return this.#closed;
  }
}
