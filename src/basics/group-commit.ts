import { type Clock, soon } from './clock.js';
import { Fifo } from './collections.js';
import { GatunError } from './errors.js';

interface Waiter<Input, Output> {
  input: Input;
  weight: number;
  resolve(output: Output): void;
  reject(error: unknown): void;
}

/** The store refused what it was given, and would refuse it again. */
export function isOwnFault(error: unknown): boolean {
  return error instanceof GatunError && ['conflict', 'not_found', 'invalid'].includes(error.code);
}

/**
 * Gathers the writes that arrive while one is being committed, and commits them together, in order.
 * Many callers then share one flush to disk, and one caller waits for nobody.
 */
export class GroupCommit<Input, Output> {
  readonly #clock: Clock;
  readonly #commit: (inputs: Input[]) => Promise<Output[]>;
  readonly #waiting = new Fifo<Waiter<Input, Output>>();
  #flushing: Promise<void> | undefined;

  /** `commit` stores all or none, and returns an output for each input. */
  constructor(clock: Clock, commit: (inputs: Input[]) => Promise<Output[]>) {
    this.#clock = clock;
    this.#commit = commit;
  }

  /** A commit takes inputs until their weights add up to 1. */
  add(input: Input, weight: number): Promise<Output> {
    this.#flushing ??= this.#flush();
    return new Promise((resolve, reject) => this.#waiting.push({ input, weight, resolve, reject }));
  }

  async idle(): Promise<void> {
    await this.#flushing;
  }

  async #flush(): Promise<void> {
    for (;;) {
      // The callers that the last commit released get the chance to join the next.
      await new Promise<void>((resolve) => soon(this.#clock, resolve));
      if (this.#waiting.size === 0) break;
      const group: Waiter<Input, Output>[] = [];
      for (let weight = 0; weight < 1 && this.#waiting.size > 0; weight += group.at(-1)?.weight ?? 0) {
        group.push(this.#waiting.shift() as Waiter<Input, Output>);
      }
      await this.#settle(group);
    }
    this.#flushing = undefined;
  }

  async #settle(group: Waiter<Input, Output>[]): Promise<void> {
    try {
      const outputs = await this.#commit(group.map(({ input }) => input));
      let index = 0;
      for (const { resolve } of group) resolve(outputs[index++] as Output);
    } catch (error) {
      // One caller's fault must not fail the others, so the group is halved until that caller is alone.
      if (isOwnFault(error) && group.length > 1) {
        await this.#settle(group.slice(0, group.length >> 1));
        await this.#settle(group.slice(group.length >> 1));
      } else for (const { reject } of group) reject(error);
    }
  }
}
