import { z } from 'zod';
import { messageOf } from '../basics/errors.js';
import { SECOND } from '../basics/time.js';
import { durationSchema } from '../basics/time-schemas.js';
import { fields, validate } from '../basics/validate.js';
import { isInternal } from '../core/index.js';
import type { QueuesFeature } from '../queues/api.js';
import { prune, pruneFailed, type Retention } from '../retention/prune.js';
import { LANES, type Lane, laneIndex } from '../rules/lanes.js';
import { laneSchema } from '../rules/schemas.js';
import { Repeat } from '../runtime/repeat.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Scheduler } from '../schedules/scheduler.js';
import { Dispatcher } from '../worker/dispatcher.js';
import { IntentWatch } from '../worker/intent-watch.js';
import type { Personalise } from '../worker/prepare-delivery.js';
import { UnattendedWatch } from '../worker/unattended-watch.js';
import { SIGNAL_RELAY } from '../workflows/signals.js';
import type { Declared } from './declarations.js';
import { Presence } from './presence.js';
import type { Gatun, Worker } from './types.js';

const workerFields = {
  lanes: z
    .array(laneSchema)
    .min(1)
    .default([...LANES]),
  providers: z.array(z.string()).min(1).optional(),
};
const workerSchema = fields(workerFields);
export const stopSchema = fields({ timeout: durationSchema.default(30 * SECOND) });
/** By default it ends before a timer that fires every minute starts the next. */
const onceSchema = fields({
  ...workerFields,
  ...stopSchema.shape,
  maxDuration: durationSchema.default(55 * SECOND),
});

const TEND_INTERVAL = SECOND;
const PRUNE_INTERVAL = 10 * SECOND;
/** Between batches, so that pruning a large backlog leaves the store to the live work. */
const PRUNE_PAUSE = 5;

interface WorkerParts {
  retention: Retention;
  declared: Declared;
  personalise: Personalise;
  scheduler(lanes: readonly Lane[], onRest: () => void): Scheduler;
  queues: Pick<QueuesFeature, 'tend' | 'dueIn'>;
  /** Aborts when a newer release has migrated the database. */
  outdated: AbortSignal;
}

interface Launched {
  worker: Worker;
  dispatcher: Dispatcher;
  scheduler: Scheduler;
  unattended: UnattendedWatch;
  isStopping(): boolean;
}

/** The workers of one instance. */
export class Workers {
  readonly #runtime: Runtime;
  readonly #parts: WorkerParts;
  readonly #running = new Set<Worker>();

  constructor(runtime: Runtime, parts: WorkerParts) {
    this.#runtime = runtime;
    this.#parts = parts;
    parts.outdated.addEventListener('abort', () => {
      runtime.logger.error({}, messageOf(parts.outdated.reason));
      // No outcome can be recorded any more, so the calls under way are not worth waiting for.
      void this.stopAll(0);
    });
  }

  readonly start: Gatun['startWorker'] = async (options = {}) => {
    const { worker } = await this.#launch(validate(workerSchema, options));
    return worker;
  };

  readonly once: Gatun['workOnce'] = async (options = {}) => {
    const { maxDuration, timeout, ...served } = validate(onceSchema, options);
    const { clock } = this.#runtime;
    const endAt = clock.now() + maxDuration;
    const launched = await this.#launch(served);
    try {
      const nextDueAt = await this.#workUntil(endAt, launched, served.providers);
      this.#parts.outdated.throwIfAborted();
      return { nextDueAt: Number.isFinite(nextDueAt) ? new Date(Math.ceil(nextDueAt)) : null };
    } finally {
      await launched.worker.stop({ timeout });
    }
  };

  async stopAll(timeout: number): Promise<void> {
    // One may start while the others are stopping.
    while (this.#running.size > 0)
      await Promise.all([...this.#running].map((worker) => worker.stop({ timeout })));
  }

  /** Waits until nothing more falls due before `endAt`, and returns when something does. */
  async #workUntil(
    endAt: number,
    { dispatcher, scheduler, unattended, isStopping }: Launched,
    names: string[] | undefined,
  ): Promise<number> {
    const { clock } = this.#runtime;
    const { queues } = this.#parts;
    const mayGoOn = () => clock.now() < endAt && !isStopping();
    // Unless everything comes to rest in time, more is due at once.
    let nextDueAt = endAt;
    const rest = () =>
      dispatcher.whenIdle(endAt - clock.now(), () => {
        const dueAt = clock.now() + Math.min(dispatcher.dueIn, scheduler.dueIn, unattended.dueIn);
        nextDueAt = Math.max(dueAt, endAt);
        return dueAt >= endAt;
      });

    // A worker that was stopped while it started would never end the wait.
    if (!isStopping()) await rest();
    // The work may have filled a queue, and a queue's fallback may bring more work.
    while (mayGoOn() && (await queues.tend(names)));
    if (!mayGoOn()) return nextDueAt;
    const queuesDueAt = (await queues.dueIn(names)) + clock.now();
    nextDueAt = endAt;
    if (mayGoOn()) await rest();
    return Math.min(nextDueAt, queuesDueAt);
  }

  async #launch({ lanes, providers: names }: z.output<typeof workerSchema>): Promise<Launched> {
    const runtime = this.#runtime;
    const { retention, personalise, queues, outdated } = this.#parts;
    runtime.assertOpen();
    outdated.throwIfAborted();
    for (const name of names ?? []) runtime.provider(name);
    const providers = [...runtime.providers.values()].filter(
      ({ name, adapter }) => isInternal(name) || (!adapter.pull && (names?.includes(name) ?? true)),
    );
    // A signal has no lane of its own, so every worker passes signals on.
    const lanesOf = (name: string) => (name === SIGNAL_RELAY ? LANES : lanes).map(laneIndex);
    const dispatcher = new Dispatcher(runtime, providers, lanesOf, personalise);
    const scheduler = this.#parts.scheduler(lanes, dispatcher.checkIdle);
    const intents = new IntentWatch(runtime);
    const presence = new Presence(runtime, this.#parts.declared);
    const unattended = new UnattendedWatch(
      runtime,
      providers.map(({ name }) => name),
    );
    const tending = new Repeat(runtime, 'Tending the queues', async () =>
      (await queues.tend(names)) ? 0 : TEND_INTERVAL,
    );
    const pruning = new Repeat(runtime, 'Pruning', async () => {
      const more = [await runtime.run(pruneFailed, retention), await runtime.run(prune, retention)].includes(
        true,
      );
      return !more ? PRUNE_INTERVAL : runtime.clock.simulation ? 0 : PRUNE_PAUSE;
    });

    let onStopped = () => {};
    const stopped = new Promise<void>((resolve) => {
      onStopped = resolve;
    }).then(() => outdated.throwIfAborted());
    // The error is logged as well, so nobody has to await this.
    stopped.catch(() => {});
    let stopping: Promise<void> | undefined;
    const stop = async (timeout: number) => {
      await Promise.all([
        scheduler.stop(),
        presence.stop(),
        intents.stop(),
        unattended.stop(),
        tending.stop(),
        pruning.stop(),
        dispatcher.stop(timeout),
      ]);
      this.#running.delete(worker);
      onStopped();
    };
    const worker: Worker = {
      stopped,
      async stop(options = {}) {
        stopping ??= stop(validate(stopSchema, options).timeout);
        await stopping;
      },
    };
    this.#running.add(worker);
    try {
      await presence.start();
      await intents.start();
      await scheduler.start();
      await unattended.start();
      await dispatcher.start();
    } catch (error) {
      await worker.stop({ timeout: 0 });
      throw error;
    }
    tending.now();
    pruning.now();
    return { worker, dispatcher, scheduler, unattended, isStopping: () => stopping !== undefined };
  }
}
