import { queue } from '../adapters/queue.js';
import { resolveProvider } from '../adapters/resolve.js';
import { invalid, must, notFound } from '../basics/errors.js';
import { GroupCommit } from '../basics/group-commit.js';
import { SECOND } from '../basics/time.js';
import { type QueueTerms, withoutDeadLetter } from '../core/index.js';
import { Repeat } from '../runtime/repeat.js';
import type { Runtime } from '../runtime/runtime.js';
import { clearDeleted } from './clear-deleted.js';
import { findNotEmpty } from './deletion.js';
import { readStoredQueues, reuseNames } from './stored-rows.js';
import type { StoredQueue } from './types.js';
import { Upkeep } from './upkeep.js';

const WATCH_INTERVAL = SECOND;

/** The queues that this process knows: those of its config, and the stored ones, which it keeps among the providers. */
export class Catalogue {
  readonly #runtime: Runtime;
  readonly #configured: ReadonlySet<string>;
  readonly #reading: GroupCommit<void, void>;
  readonly #watch: Repeat;
  readonly #upkeep: Upkeep;
  #stored = new Map<string, StoredQueue>();
  #deleted: string[] = [];
  #revision: string | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#upkeep = new Upkeep(runtime);
    this.#configured = new Set(runtime.providers.keys());
    this.#reading = new GroupCommit(runtime.clock, () => this.#read().then(() => []));
    this.#watch = new Repeat(runtime, 'Reading the stored queues', async () => {
      await this.refresh();
      if (this.#deleted.length > 0)
        await clearDeleted(runtime, await runtime.run(findNotEmpty, this.#deleted));
      return (await this.#upkeep.advance(this)) ? 0 : WATCH_INTERVAL;
    });
  }

  /** As of the last refresh, in order of name. */
  get stored(): ReadonlyMap<string, StoredQueue> {
    return this.#stored;
  }

  get names(): string[] {
    return this.#runtime.providerNames.filter((name) => this.#runtime.provider(name).adapter.pull);
  }

  /** Each queue's time to live. */
  get ttls(): Map<string, number | undefined> {
    return new Map(this.names.map((name) => [name, this.#runtime.provider(name).defaults.ttl]));
  }

  isConfigured(name: string): boolean {
    return this.#configured.has(name);
  }

  /** Callers at the same moment share one read. */
  readonly refresh = (): Promise<void> => this.#reading.add(undefined, 0);

  async find(name: string): Promise<QueueTerms> {
    if (!this.#runtime.known(name)) await this.refresh();
    return this.termsOf(name);
  }

  termsOf(name: string): QueueTerms {
    const provider = this.#runtime.known(name);
    if (!provider) throw notFound('queue', name);
    const { adapter, policy } = provider;
    if (!adapter.pull)
      throw invalid('queue', `${name} is a provider of type ${adapter.type}, which nobody can pull from`);
    const { visibility } = adapter.pull;
    const target = this.#runtime.known(adapter.pull.deadLetter);
    const deadLetter = target?.adapter.pull && { provider: target.name, ttl: target.defaults.ttl };
    const inForce =
      adapter.pull.deadLetter && !deadLetter
        ? withoutDeadLetter(policy)
        : { ...policy, queue: { ...must(policy.queue), deadLetter } };
    const { renders, categories } = this.#runtime;
    return { provider: name, policy: inForce, renders, categories, visibility };
  }

  checkDeadLetter(name: string, deadLetter: string | undefined, field: string): void {
    const others = this.names.filter((other) => other !== name);
    if (deadLetter === undefined || others.includes(deadLetter)) return;
    throw invalid(
      field,
      `name another queue${others.length ? `: ${others.slice(0, 20).join(', ')}` : ', and make it first'}`,
    );
  }

  watchNow(): void {
    this.#watch.now();
  }

  async close(): Promise<void> {
    await this.#watch.stop();
    await this.#reading.idle();
  }

  async #read(): Promise<void> {
    const { providers } = this.#runtime;
    const changed = await this.#runtime.run(readStoredQueues, this.#revision);
    if (!changed) return;
    this.#upkeep.unfinished = changed.unfinished;
    const before = this.#stored;
    // The config wins, should it have taken a stored queue's name.
    this.#stored = new Map(
      changed.queues.filter(({ name }) => !this.isConfigured(name)).map((each) => [each.name, each]),
    );
    for (const name of before.keys()) if (!this.#stored.has(name)) providers.delete(name);
    for (const { name, options } of this.#stored.values()) {
      if (JSON.stringify(options) !== JSON.stringify(before.get(name)?.options)) {
        providers.set(name, resolveProvider(name, queue(options)));
      }
    }
    const reused = changed.deleted.filter((name) => this.isConfigured(name));
    this.#deleted = changed.deleted.filter((name) => !this.isConfigured(name));
    this.#runtime.awaitedQueues = new Set(this.#deleted);
    if (reused.length > 0) await this.#runtime.run(reuseNames, reused);
    // A database that has never had a stored queue is not watched.
    if (this.#revision === undefined) this.#watch.now();
    this.#revision = changed.revision;
  }
}
