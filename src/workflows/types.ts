import type { Providers, ResultOf } from '../adapters/adapter.js';
import type { FetchCost } from '../adapters/http/fetch-bridge.js';
import type { OfWorkflow } from '../basics/names.js';
import type { Page, PageQuery } from '../basics/page.js';
import type { Duration, Instant } from '../basics/time.js';
import type { Message, WriteOptions } from '../messages/types.js';
import type { Lane } from '../rules/lanes.js';
import type { RetryOptions } from '../rules/schemas.js';
import type { PublicationInput } from '../topics/types.js';

export interface WorkflowOptions {
  /** The most runs that have begun and not finished. The others stay queued, and their groups take turns. */
  maxActive?: number;
  /** The most runs whose code executes at once, across all workers. A run that waits does not count. */
  concurrency?: number;
}

export interface Workflow<Input = unknown, Output = unknown> {
  run(ctx: never, input: Input): Promise<Output>;
  readonly options?: WorkflowOptions;
}

export interface FetchOptions {
  lane?: Lane;
  group?: string;
  ttl?: Duration;
  /** What each request takes from the limit, or a function of the request that says so. */
  cost?: FetchCost;
}

export interface Named {
  /** A replay finds the step by this rather than by its content, which may then change. */
  name?: string;
}

export interface StepOptions {
  /** Without this, a step is tried once. */
  retry?: Omit<RetryOptions, 'atMostOnce'>;
  /** For each attempt. */
  timeout?: Duration;
}

export interface EachOptions {
  /** The most items that have begun and not ended. Default 10. */
  concurrency?: number;
  /** Tells it from other loops. Default `each`. */
  name?: string;
}

export interface StepContext {
  /** The same for every attempt, and after a crash: pass it on as the idempotency key. */
  readonly id: string;
  /** 1 the first time. */
  readonly attempt: number;
  /** Aborted when the result is no longer wanted, as at the timeout or when the run is cancelled. */
  readonly signal: AbortSignal;
}

export interface Callback<Value = unknown> {
  /** A secret. Whoever has it can complete the callback, once. */
  readonly id: string;
  /** Rejects with a `timeout` error if nobody completes it in time. */
  result(): Promise<Value>;
}

export type ChildOptions = Pick<RunOptions, 'lane' | 'group' | 'startAt'> & Named;

/** An input that may be undefined can be left out. */
export type WithInput<Input, Options> = undefined extends Input
  ? [input?: Input, options?: Options]
  : [input: Input, options?: Options];

/**
 * What a workflow reaches the world through. Everything here is recorded, and a replay gets the same answers.
 *
 * @example
 * workflow(async (ctx: WorkflowContext<typeof providers>, user: string) => { … }); // checks names and payloads
 */
export interface WorkflowContext<P extends Providers = Providers> {
  readonly runId: string;
  /** A standard `fetch` through an `http` provider. */
  fetch(provider: keyof P & string, options?: FetchOptions & Named): typeof fetch;
  /** Sends, and waits for the result. Rejects with a `NotSentError` if the message ends any other way. */
  call<Name extends keyof P & string>(
    provider: Name,
    message: Message<P, Name> & { idempotencyKey?: never; dedupe?: never },
    options?: Named,
  ): Promise<ResultOf<P[Name]>>;
  /** Resolves once the message is stored. */
  send<Name extends keyof P & string>(
    provider: Name,
    message: Message<P, Name>,
    options?: Named,
  ): Promise<{ id: string }>;
  publish(
    topic: string,
    publication: PublicationInput<unknown, keyof P & string>,
    options?: Named,
  ): Promise<{ id: string }>;
  /** Does any other work, and records what it returns or throws. `work` must not use the context. */
  step<Result>(
    name: string,
    work: (step: StepContext) => Result | PromiseLike<Result>,
    options?: StepOptions,
  ): Promise<Result>;
  /**
   * Runs `work` for every item, and returns the results in order or throws an `AggregateError` of the failures.
   * Each item has step names of its own, under its key, and a retry does only those that failed.
   *
   * @example
   * await ctx.each(orders, (order) => order.id, (item, order) => item.step('charge', () => charge(order)));
   */
  each<Item, Result>(
    items: Iterable<Item>,
    keyOf: (item: Item) => string | number,
    work: (ctx: WorkflowContext<P>, item: Item) => Result | PromiseLike<Result>,
    options?: EachOptions,
  ): Promise<Result[]>;
  /**
   * Takes the oldest signal with this key that was sent to the run's group since the run was created, and that the
   * run has not taken yet. Rejects with a `timeout` error if none comes in time: 7 days by default.
   */
  waitFor<Value = unknown>(key: string, options?: { timeout?: Duration }): Promise<Value>;
  sleep(duration: Duration, options?: Named): Promise<void>;
  sleepUntil(time: Instant, options?: Named): Promise<void>;
  now(): Date;
  random(): number;
  uuid(): string;
  /** Starts a child run and waits for its output. Rejects with a `run_failed` error if there is none. */
  run<Input = unknown, Output = unknown>(
    workflow: Workflow<Input, Output> | string,
    ...rest: WithInput<NoInfer<Input>, ChildOptions>
  ): Promise<Output>;
  /** Starts a run that goes on by itself. */
  startRun<Input = unknown>(
    workflow: Workflow<Input> | string,
    ...rest: WithInput<NoInfer<Input>, Omit<RunOptions, 'transaction'> & Named>
  ): Promise<{ id: string }>;
  /** Makes an id that an outside system completes. The timeout is 7 days by default. */
  callback<Value = unknown>(options?: { name?: string; timeout?: Duration }): Callback<Value>;
}

// biome-ignore lint/suspicious/noExplicitAny: a constraint that every input type must satisfy
export type Workflows = Record<string, Workflow<any, unknown>>;

export type InputOf<W> = W extends Workflow<infer Input, unknown> ? Input : never;
export type OutputOf<W> = W extends Workflow<infer _Input, infer Output> ? Output : never;

export const RUN_STATES = ['queued', 'running', 'parked', 'completed', 'failed', 'cancelled'] as const;
export type RunState = (typeof RUN_STATES)[number];

export interface RunOptions extends WriteOptions {
  lane?: Lane;
  group?: string;
  /** When it is due. A time in the past ranks it ahead of later ones. */
  startAt?: Instant;
  idempotencyKey?: string;
  /** While a run with this key is unfinished, starting another returns that one. */
  singletonKey?: string;
}

export interface SignalOptions extends WriteOptions {
  /** Only runs of this group get it. Without one, only runs that have none do. */
  group?: string;
  /** Only runs of this workflow get it. */
  workflow?: string;
  /** For 24 hours, a repeat in the same group sends nothing. With other content it is a `conflict`. */
  idempotencyKey?: string;
}

/** The unfinished run that has this key. */
export interface SingletonRun {
  workflow: string;
  singletonKey: string;
}

export interface Retried {
  retried: boolean;
  /** The name of the first step that is made again. */
  step?: string;
  /** Why a failed run was not retried. */
  reason?: string;
}

export interface RunHandle<Output = unknown> {
  id: string;
  /** Rejects with a `run_failed` error if the run fails or is cancelled. */
  result(options?: { signal?: AbortSignal }): Promise<Output>;
}

export interface RunSummary {
  id: string;
  workflow: string;
  state: RunState;
  lane: Lane;
  group?: string;
  createdAt: string;
  finishedAt?: string;
  /** Why it failed or is parked. */
  error?: string;
  parentId?: string;
}

export const STEP_KINDS = [
  'fetch',
  'call',
  'send',
  'publish',
  'step',
  'each',
  'sleep',
  'value',
  'child',
  'callback',
  'signal',
] as const;

export interface StepView {
  /** For `from`, where a name is not enough. */
  number: number;
  name: string;
  kind: (typeof STEP_KINDS)[number];
  /** The keys of the `each` items that it lies in, outermost first. */
  item?: string[];
  state: 'waiting' | 'completed' | 'failed';
  /** Another attempt, or a retry of the run, takes its place. */
  replaced?: boolean;
  startedAt: string;
  finishedAt?: string;
  /** While it waits: the end of its sleep, its backoff or its timeout. */
  until?: string;
  error?: string;
  /** The message, publication or child run that the step made. */
  targetId?: string;
}

export interface RunWait {
  /** With `worker`, no live worker has its workflow and lane. */
  reason: 'worker' | 'hold' | 'startAt' | 'maxActive' | 'step';
  /** In plain words, such as `The signal "paid:7"`. */
  detail: string;
  until?: string;
}

export interface RunView extends RunSummary {
  waitingFor?: RunWait;
  /** Its input and output are left out, because this process has no key for them. */
  sealed?: boolean;
  input?: unknown;
  output?: unknown;
  steps: StepView[];
}

export interface WorkflowsApi<W extends Workflows> {
  startRun<Name extends keyof W & string>(
    workflow: Name,
    ...rest: WithInput<InputOf<W[Name]>, RunOptions>
  ): Promise<RunHandle<OutputOf<W[Name]>>>;
  /** A handle on a run that was started elsewhere. */
  run(id: string): RunHandle;
  getRun(id: string): Promise<RunView | undefined>;
  /** Newest first. */
  listRuns<Name extends string = string>(
    query?: PageQuery &
      OfWorkflow<Name, keyof W & string> & { group?: string; state?: RunState | readonly RunState[] },
  ): Promise<Page<RunSummary>>;
  /** Also cancels its waiting calls and the children that it awaits. No more of its code runs. */
  cancelRun<Name extends string = string>(
    run: string | (SingletonRun & OfWorkflow<Name, keyof W & string>),
  ): Promise<{ cancelled: boolean }>;
  /**
   * Goes on with a failed or parked run, and makes again only the failures that ended it. Throws `conflict` if the
   * code began another step after one of those. `from`, a step's name or number, makes that step and all that
   * followed it again.
   */
  retryRun(id: string, options?: { from?: string | number }): Promise<Retried>;
  /** Gives a value to every run that waits for this key, now or later. */
  signal<Name extends string = string>(
    key: string,
    value?: unknown,
    options?: SignalOptions & OfWorkflow<Name, keyof W & string>,
  ): Promise<void>;
  /** The run that made a callback. */
  getCallback(id: string): Promise<{ runId: string; workflow: string } | undefined>;
  /** Throws `not_found` for an unknown id, and `conflict` if it was completed or has timed out. */
  completeCallback(id: string, value?: unknown): Promise<void>;
}
