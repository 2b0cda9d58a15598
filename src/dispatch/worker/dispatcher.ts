import type { ResolvedProvider } from '../../adapters/resolve.js';
import type { Cancel } from '../../basics/clock.js';
import { DAY, SECOND } from '../../basics/time.js';
import type { LaneIndex } from '../../rules/lanes.js';
import { EVERYTHING } from '../../store/store.js';
import type { Core } from '../core.js';
import { parseHint } from '../hints.js';
import { Repeat } from '../repeat.js';
import { pollProviders } from '../turn/take-turn.js';
import type { Personalise } from './caller.js';
import { HostTraffic } from './host-traffic.js';
import { ProviderLoop } from './provider-loop.js';

const OPEN_TIMEOUT = 5 * SECOND;

/** The loops of one worker, and the hints and polling that wake them. */
export class Dispatcher {
  readonly #core: Core;
  readonly #providers: readonly ResolvedProvider[];
  readonly #loops = new Map<string, ProviderLoop>();
  readonly #host = new HostTraffic();
  readonly #poll: Repeat;
  readonly #cleanUps: Cancel[] = [];
  #stopping = false;
  /** Each check, with the function that ends its wait. */
  readonly #idleWaiters = new Map<() => void, () => void>();

  constructor(
    core: Core,
    providers: readonly ResolvedProvider[],
    lanes: LaneIndex[],
    personalise: Personalise,
  ) {
    this.#core = core;
    this.#providers = providers;
    const onIdle = () => {
      for (const check of this.#idleWaiters.keys()) check();
    };
    for (const provider of providers) {
      this.#loops.set(
        provider.name,
        new ProviderLoop({ core, provider, lanes, personalise, host: this.#host, onIdle }),
      );
    }
    this.#poll = new Repeat(core, 'Polling', async () => {
      for (const [name, bell, pending] of await core.run(pollProviders, [...this.#loops.keys()])) {
        const loop = this.#loops.get(name);
        if (pending || bell !== loop?.bell) void loop?.nudge();
      }
      return core.pollInterval;
    });
  }

  /** Milliseconds until any provider next has something to do. */
  get dueIn(): number {
    return Math.min(...[...this.#loops.values()].map(({ dueIn }) => dueIn));
  }

  /** Resolves once every provider has had its first turn. */
  async start(): Promise<void> {
    const core = this.#core;
    await Promise.all(this.#providers.map((provider) => this.#open(provider)));
    const stopListening = await core.onHint((topic) => {
      const { provider, arrivedIn } = parseHint(topic);
      if (topic === EVERYTHING) this.#poll.now();
      else if (arrivedIn === undefined) void this.#loops.get(provider)?.nudge();
      else this.#loops.get(provider)?.noteArrival(arrivedIn);
    });
    if (this.#stopping) return stopListening();
    // A worker keeps its process alive, even with nothing to do.
    const keepAlive = setInterval(() => {}, DAY);
    this.#cleanUps.push(
      () => clearInterval(keepAlive),
      stopListening,
      core.on('hold', ({ hold: { kind, scope } }) => {
        // Gatun's own holds reach the loop through the turn that places them.
        if (kind !== 'pause' && kind !== 'disarm') return;
        for (const [name, loop] of this.#loops) if ((scope.provider ?? name) === name) loop.halt();
      }),
    );
    // The host's requests come in real time, and must not change what happens in virtual time.
    if (!core.clock.simulation) this.#cleanUps.push(this.#host.watch());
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
      const cancel = this.#core.clock.after(timeout, finish);
      this.#idleWaiters.set(check, finish);
      check();
    });
  }

  async stop(timeout: number): Promise<void> {
    this.#stopping = true;
    const { clock } = this.#core;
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
    const patience = AbortSignal.timeout(OPEN_TIMEOUT);
    const gaveUp = new Promise((resolve) => patience.addEventListener('abort', resolve));
    await Promise.race([adapter.open(), gaveUp]).catch((error: unknown) =>
      this.#core.warn(`Opening ${name}`, error),
    );
  }
}
