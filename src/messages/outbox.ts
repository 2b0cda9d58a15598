import { tooLarge } from '../basics/errors.js';
import type { Core } from '../dispatch/core.js';
import { URGENT } from '../rules/lanes.js';
import type { RunOptions } from '../store/store.js';
import { append } from './append.js';
import { KeyedCommit } from './keyed-commit.js';
import { bytesOf, Packing } from './parcels.js';
import type { Prepared } from './prepare.js';
import type { WriteOptions } from './types.js';

const MAX_BATCH_BYTES = 256 * 2 ** 20;
/** Sends that share a commit stop being gathered at either size. */
const COMMIT_MESSAGES = 4096;
const COMMIT_BYTES = 8 * 2 ** 20;

/** Takes prepared messages to the store. */
export class Outbox {
  readonly #core: Core;
  /** Urgent messages have a commit of their own, so they never wait behind a long line of bulk ones. */
  readonly #urgent: KeyedCommit<Prepared[], string[]>;
  readonly #others: KeyedCommit<Prepared[], string[]>;

  constructor(core: Core) {
    this.#core = core;
    const commit = async (batches: Prepared[][], options: RunOptions) => {
      const all: Prepared[] = [];
      for (const batch of batches) for (const message of batch) all.push(message);
      const ids = await this.#append(all, options);
      let end = 0;
      return batches.map(({ length }) => {
        end += length;
        return ids.slice(end - length, end);
      });
    };
    this.#urgent = new KeyedCommit(core.clock, commit);
    this.#others = new KeyedCommit(core.clock, commit);
  }

  /** Resolves to the ids once all the messages are on disk. */
  store(messages: Prepared[], options?: WriteOptions): Promise<string[]> {
    let bytes = 0;
    for (const message of messages) bytes += bytesOf(message);
    if (bytes > MAX_BATCH_BYTES) {
      throw tooLarge('messages', 'a batch holds 256 MiB at most; split it');
    }
    if (options?.transaction) return this.#append(messages, { transaction: options.transaction });
    const commit = messages[0]?.lane === URGENT ? this.#urgent : this.#others;
    return commit.add(messages, Math.max(messages.length / COMMIT_MESSAGES, bytes / COMMIT_BYTES));
  }

  async close(): Promise<void> {
    await Promise.all([this.#urgent.close(), this.#others.close()]);
  }

  async #append(messages: readonly Prepared[], options: RunOptions): Promise<string[]> {
    const packing = new Packing(messages);
    return packing.ids(await this.#core.run(append, packing.parcels, options));
  }
}
