import type { StepRow } from '../rows.js';
import type { Request, Step } from './step.js';

const stemOf = (kind: string, identity: string) => `${kind} ${identity}`;

/** Tells equal requests apart by counting them, and notices where a count no longer means what it did. */
export class Tally {
  /** Why requests can no longer be matched with the record for certain. */
  doubt: string | undefined;
  readonly #counts = new Map<string, number>();
  #mostAsked: Map<string, number> | undefined;
  /** By their names on record: the sleeps under way that the code now gives another length. */
  #editedSleeps: Map<string, Step> | undefined;

  /** Counts a request, and returns the key of its step. */
  next({ kind, identity, name }: Request): string {
    const stem = stemOf(kind, identity);
    const count = (this.#counts.get(stem) ?? 0) + 1;
    this.#counts.set(stem, count);
    if (count > (this.#mostAsked?.get(stem) ?? count)) {
      this.doubt =
        `Since its retry the run asks for ${kind} ${JSON.stringify(name)} more often than before, so it may have ` +
        'been given the result of another. Cancel it, and give each a name of its own.';
    }
    return `${stem} ${count}`;
  }

  /** For a step or a callback, whose name is its identity. */
  timesAsked({ kind, name }: Pick<StepRow, 'kind' | 'name'>): number {
    return this.#counts.get(stemOf(kind, name)) ?? 0;
  }

  noteBound({ kind, name }: StepRow, mostAsked: number): void {
    const stem = stemOf(kind, name);
    this.#mostAsked ??= new Map();
    this.#mostAsked.set(stem, Math.max(mostAsked, this.#mostAsked.get(stem) ?? 0));
  }

  /** A new sleep with the length that an edited one has on record shows that the other is the new one. */
  noteSleep(step: Step, name: string): void {
    if (step.row && step.row.name !== name) {
      this.#editedSleeps ??= new Map();
      this.#editedSleeps.set(step.row.name, step);
    }
    const edited = step.row ? undefined : this.#editedSleeps?.get(name);
    if (!edited) return;
    const instead = edited.request?.name;
    this.doubt = `The run recorded sleep "${name}", but on replay the code asks for sleep "${instead}" first. Roll the change back.`;
  }

  /** The code has been given the end of this sleep. */
  noteWaking({ name }: StepRow): void {
    this.#editedSleeps?.delete(name);
  }
}
