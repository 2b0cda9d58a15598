import type { ResolvedProvider } from '../adapters/resolve.js';
import { type Cancel, soon } from '../basics/clock.js';
import { DAY, SECOND } from '../basics/time.js';
import { parseHint, pollProviders } from '../core/index.js';
import type { LaneIndex } from '../rules/lanes.js';
import { Repeat } from '../runtime/repeat.js';
import type { Runtime } from '../runtime/runtime.js';
import { EVERYTHING } from '../store/store.js';
import type { Personalise } from './prepare-delivery.js';
import { ProviderLoop } from './provider-loop.js';

const OPEN_TIMEOUT = 5 * SECOND;

/** The loops of one worker, and the hints and polling that wake them. */
export class Dispatcher {
  readonly #runtime: Runtime;
  readonly #providers: readonly ResolvedProvider[];
  readonly #loops = new Map<string, ProviderLoop>();
  readonly #poll: Repeat;
  readonly #cleanUps: Cancel[] = [];
  #stopping = false;
  /** Each check, with the function that ends its wait. */
  readonly #idleWaiters = new Map<() => void, () => void>();

  constructor(
    runtime: Runtime,
    providers: readonly ResolvedProvider[],
    lanesOf: (provider: string) => LaneIndex[],
    personalise: Personalise,
  ) {
    this.#runtime = runtime;
    this.#providers = providers;
    const onIdle = this.checkIdle;
    for (const provider of providers) {
      this.#loops.set(
        provider.name,
        new ProviderLoop({ runtime, provider, lanes: lanesOf(provider.name), personalise, onIdle }),
      );
    }
    this.#poll = new Repeat(runtime, 'Polling', async () => {
      for (const [name, revision, hasNews] of await runtime.run(pollProviders, [...this.#loops.keys()])) {
        const loop = this.#loops.get(name);
        if (hasNews || revision !== loop?.revision) void loop?.nudge();
      }
      return runtime.pollInterval;
    });
  }

  /** Has each wait of `whenIdle` look again. */
  readonly checkIdle = (): void => {
    for (const check of this.#idleWaiters.keys()) check();
  };

  /** Milliseconds until any provider next has something to do. */
  get dueIn(): number {
    return Math.min(...[...this.#loops.values()].map(({ dueIn }) => dueIn));
  }

  /** Resolves once every provider has had its first turn. */
  async start(): Promise<void> {
    const runtime = this.#runtime;
    await Promise.all(this.#providers.map((provider) => this.#open(provider)));
    const stopListening = await runtime.onHint((topic) => {
      const { provider, news } = parseHint(topic);
      const loop = this.#loops.get(provider);
      if (topic === EVERYTHING) this.#poll.now();
      if (news === 'urgent') loop?.makeWay();
      if (news !== 'fallback') void loop?.nudge();
    });
    if (this.#stopping) return stopListening();
    // A worker keeps its process alive, even with nothing to do.
    const keepAlive = setInterval(() => {}, DAY);
    this.#cleanUps.push(
      () => clearInterval(keepAlive),
      stopListening,
      runtime.on('hold', ({ hold: { kind, scope } }) => {
        // Gatun's own holds reach the loop through the turn that places them.
        if (kind !== 'pause' && kind !== 'disarm') return;
        for (const [name, loop] of this.#loops) if ((scope.provider ?? name) === name) loop.halt();
      }),
    );
    await Promise.all([...this.#loops.values()].map((loop) => loop.nudge()));
    this.#poll.now();
  }

  /** Resolves when nothing is under way and `done` agrees, after `timeout`, or once it has stopped. */
  whenIdle(timeout: number, done: () => boolean = () => true): Promise<void> {
    return new Promise((resolve) => {
      const finish = () => {
        this.#idleWaiters.delete(check);
        cancel();
        resolve();
      };
      const check = () => {
        if ([...this.#loops.values()].every(({ isIdle }) => isIdle) && done()) finish();
      };
      const cancel = this.#runtime.clock.after(timeout, finish);
      this.#idleWaiters.set(check, finish);
      check();
    });
  }

  async stop(timeout: number): Promise<void> {
    this.#stopping = true;
    const { clock } = this.#runtime;
    const loops = [...this.#loops.values()];
    for (const loop of loops) loop.drain(clock.now() + timeout);
    await this.#poll.stop();
    // Nobody may be moving a virtual clock, and then a call that sleeps on it would never end.
    await Promise.race([this.whenIdle(timeout), ...(clock.simulation ? [clock.simulation.settled()] : [])]);
    await Promise.all(loops.map((loop) => loop.leave()));
    for (const cleanUp of this.#cleanUps.splice(0)) cleanUp();
    for (const finish of this.#idleWaiters.values()) finish();
  }

  /** An adapter that cannot connect now will say so in the verdicts of its calls. */
  async #open({ name, adapter }: ResolvedProvider): Promise<void> {
    if (!adapter.open) return;
    const { clock } = this.#runtime;
    // Opening takes real time, in which a virtual clock must not run ahead of the worker.
    const done = clock.simulation?.busy('call');
    const patience = AbortSignal.timeout(OPEN_TIMEOUT);
    const gaveUp = new Promise((resolve) => patience.addEventListener('abort', resolve));
    await Promise.race([adapter.open(this.#runtime.adapterHost), gaveUp]).catch((error: unknown) =>
      this.#runtime.warn(`Opening ${name}`, error),
    );
    if (done) soon(clock, done);
  }
}
