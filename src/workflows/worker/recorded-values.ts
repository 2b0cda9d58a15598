import { Fifo } from '../../basics/collections.js';
import type { StepRow } from '../rows.js';

const VALUE_NAMES = ['now', 'random', 'uuid'] as const;
export type ValueName = (typeof VALUE_NAMES)[number];

/**
 * The times and random values on record that the code has not asked for yet. Each is filed under the result that
 * the code had been given last, so an edit or a retry in one place shifts none in another.
 */
export class RecordedValues {
  readonly #byKey = new Map<string, Fifo<StepRow>>();
  /** Those whose place the code has passed, by name. */
  readonly #passed = new Map<string, Fifo<StepRow>>();
  #place = 'start';

  /** The key of the values with this name that the code takes at this point. */
  keyOf(name: ValueName): string {
    return `${name} after ${this.#place}`;
  }

  add(key: string, row: StepRow): void {
    file(this.#byKey, key, row);
  }

  /** A replay can overtake code that awaits something other than a step, which then asks `late`. */
  take(name: ValueName, { late }: { late: boolean }): StepRow | undefined {
    return this.#byKey.get(this.keyOf(name))?.shift() ?? (late ? this.#passed.get(name)?.shift() : undefined);
  }

  /** The code is given the result of this step. */
  moveTo(stepKey: string): void {
    for (const name of this.#byKey.size > 0 ? VALUE_NAMES : []) {
      const key = this.keyOf(name);
      for (const row of this.#byKey.get(key)?.extract(() => true) ?? []) file(this.#passed, name, row);
      this.#byKey.delete(key);
    }
    this.#place = stepKey;
  }
}

function file(files: Map<string, Fifo<StepRow>>, key: string, row: StepRow): void {
  const rows = files.get(key) ?? new Fifo();
  rows.push(row);
  files.set(key, rows);
}
