import { Fifo } from '../../basics/collections.js';
import type { StepRow } from '../rows.js';

const VALUE_NAMES = ['now', 'random', 'uuid'] as const;
export type ValueName = (typeof VALUE_NAMES)[number];

type Files = Map<string, Fifo<StepRow>>;

/**
 * The times and random values on record that the code has not asked for yet. Each is filed under the result that
 * the code had been given last, so an edit or a retry in one place shifts none in another.
 */
export class RecordedValues {
  #byKey: Files | undefined;
  /** Those whose place the code has passed, by name. */
  #passed: Files | undefined;
  #place = 'start';

  /** The key of the values with this name that the code takes at this point. */
  keyOf(name: ValueName): string {
    return `${name} after ${this.#place}`;
  }

  add(key: string, row: StepRow): void {
    this.#byKey = file(this.#byKey, key, row);
  }

  /** A replay can overtake code that awaits something other than a step, which then asks `late`. */
  take(name: ValueName, { late }: { late: boolean }): StepRow | undefined {
    return (
      this.#byKey?.get(this.keyOf(name))?.shift() ?? (late ? this.#passed?.get(name)?.shift() : undefined)
    );
  }

  /** The code is given the result of this step. */
  moveTo(stepKey: string): void {
    if (this.#byKey?.size) this.#pass(this.#byKey);
    this.#place = stepKey;
  }

  #pass(byKey: Files): void {
    for (const name of VALUE_NAMES) {
      const key = this.keyOf(name);
      for (const row of byKey.get(key)?.extract(() => true) ?? [])
        this.#passed = file(this.#passed, name, row);
      byKey.delete(key);
    }
  }
}

function file(files: Files = new Map(), key: string, row: StepRow): Files {
  const rows = files.get(key) ?? new Fifo();
  rows.push(row);
  return files.set(key, rows);
}
