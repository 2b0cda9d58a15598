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
    const count = this.#count(stem);
    if (count > (this.#mostAsked?.get(stem) ?? count)) {
      this.doubt =
        `Since its retry the run asks for ${kind} ${JSON.stringify(name)} more often than before, so it may have ` +
        'been given the result of another. Give each a name of its own. If this run is right, retry it with force.';
    }
    return `${stem} ${count}`;
  }

  countValue(name: string): void {
    this.#count(stemOf('value', name));
  }

  timesAsked({ kind, name, key }: Pick<StepRow, 'kind' | 'name'> & { key: string }): number {
    return this.#counts.get(kind === 'value' ? stemOf(kind, name) : key.slice(0, key.lastIndexOf(' '))) ?? 0;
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

  /** The code has been given a result, so a sleep that it asks for next is not beside those before. */
  noteResult(): void {
    this.#editedSleeps = undefined;
  }

  #count(stem: string): number {
    const count = (this.#counts.get(stem) ?? 0) + 1;
    this.#counts.set(stem, count);
    return count;
  }
}
