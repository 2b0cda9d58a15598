import { Fifo } from '../../basics/collections.js';
import { must } from '../../basics/errors.js';
import { decodeFailure } from '../failures.js';
import type { Blame, Progress } from '../progress.js';
import type { StepRow } from '../rows.js';
import { FailureTrail } from './failure-trail.js';
import { RecordedValues, type ValueName } from './recorded-values.js';
import { type Request, Step } from './step.js';
import { Tally } from './tally.js';

type Naming = Pick<Request, 'kind' | 'name' | 'target'>;
type Result = Pick<StepRow, 'state' | 'value' | 'startedAt' | 'finishedAt'>;
export type Unsaved = Pick<Progress, 'steps' | 'seen'>;

const finishedBefore = ({ row: a }: Step, { row: b }: Step) => (a?.finishedAt ?? 0) <= (b?.finishedAt ?? 0);

/**
 * Matches what a run's code asks for with the steps on record. Steps are found by what they are, not by their
 * position, so neither the timing of parallel branches nor a harmless edit can confuse two of them.
 */
export class Journal {
  /** Like `#works`: asked for and not on record. */
  readonly effects = new Set<Step>();
  /** Of the results that the code has been given, which it may well still hold. */
  bytes = 0;
  #works: Step[] = [];
  readonly #steps = new Map<string, Step>();
  readonly #tally = new Tally();
  readonly #failures = new FailureTrail();
  /** On record and not asked for. Nothing new may happen until the code has asked for them all. */
  #missed: Set<Step> | undefined;
  #waiting = 0;
  /** Results that an earlier execution saw, in its order, and results that none has seen. */
  #history: Fifo<Step> | undefined;
  readonly #arrivals = new Fifo<Step>();
  #unsaved: StepRow[] = [];
  #sightings: Progress['seen'] = [];
  #positions = 0;
  /** Rows past this position have never set off for the store, so a change to them needs no write of its own. */
  #lastSaved = 0;
  #seen = 0;
  readonly #values = new RecordedValues();

  /** Some step waits for a result from outside. */
  get waits(): boolean {
    return this.#waiting + this.effects.size > 0;
  }

  get doubt(): string | undefined {
    return this.#tally.doubt;
  }

  get hasWorks(): boolean {
    return this.#works.length > 0;
  }

  get hasUnsaved(): boolean {
    return this.#unsaved.length + this.#sightings.length + this.effects.size > 0;
  }

  get hasArrivals(): boolean {
    return this.#arrivals.size > 0;
  }

  get isReplaying(): boolean {
    return Boolean(this.#history?.size || this.#missed?.size);
  }

  /** The first step on record that the code has not asked for, and the first that it asked for instead. */
  get divergence(): { missed: StepRow; instead: Request | undefined } {
    const [missed] = [...(this.#missed ?? [])]
      .map(({ row }) => must(row))
      .sort((a, b) => a.position - b.position);
    const [instead] = [...this.effects, ...this.#works];
    return { missed: missed ?? must(this.#history?.peek()?.row), instead: instead?.request };
  }

  /** Takes in steps from the store, which are new here or have changed. */
  absorb(rows: readonly StepRow[]): void {
    if (rows.length === 0) return;
    this.#history ??= new Fifo();
    this.#missed ??= new Set();
    for (const row of rows.toSorted((a, b) => (a.seen ?? 0) - (b.seen ?? 0) || a.position - b.position)) {
      this.#positions = Math.max(this.#positions, row.position);
      this.#lastSaved = Math.max(this.#lastSaved, row.position);
      this.#seen = Math.max(this.#seen, row.seen ?? 0);
      if (row.key === null) continue;
      if (row.kind === 'value') {
        this.#values.add(row.key, row);
        continue;
      }
      if (row.mostAsked) this.#tally.noteBound(row, row.mostAsked);
      const step = this.#stepAt(row.key);
      step.row = row;
      if (row.seen !== null) this.#history.push(step);
      if (step.request) this.#match(step);
      else if (!row.spare) this.#missed.add(step);
    }
    this.#works = this.#works.filter(({ row }) => !row);
  }

  ask(request: Request): Step {
    const step = this.#stepAt(this.#tally.next(request));
    step.request = request;
    step.trail = this.#failures.asked(request, step.key);
    if (request.kind === 'sleep') this.#tally.noteSleep(step, request.name);
    if (step.row) this.#match(step);
    else if (request.work) this.#works.push(step);
    else this.effects.add(step);
    return step;
  }

  /** The value on record at this point, or a new one. */
  value<Value>(name: ValueName, now: number, make: () => Value): Value {
    const row = this.#values.take(name, { late: this.isReplaying });
    const key = row?.key ?? this.#values.keyOf(name);
    this.#tally.countValue(name);
    this.#failures.asked({ kind: 'value', name }, key);
    if (row) return JSON.parse(must(row.value));
    const value = make();
    const result: Result = {
      state: 'completed',
      value: JSON.stringify(value),
      startedAt: now,
      finishedAt: now,
    };
    this.#unsaved.push(this.#newRow(key, { kind: 'value', name }, result));
    return value;
  }

  /** The caller must `finish` each. */
  takeWorks(): Step[] {
    return this.#works.splice(0);
  }

  /** Notes what came of a step's work, or that its effect was refused. */
  finish(step: Step, result: Result): void {
    step.row = this.#newRow(step.key, must(step.request), result);
    this.#unsaved.push(step.row);
    this.#match(step);
  }

  /** Hands over the next result that an earlier execution saw, if the code has asked for it. */
  replayNext(): boolean {
    if (!this.#history?.peek()?.request) return false;
    this.#handOver(must(this.#history.shift()));
    return true;
  }

  /** Hands over the oldest result that no execution has seen. */
  deliverNext(): boolean {
    const step = this.#arrivals.shift();
    if (!step) return false;
    const row = must(step.row);
    row.seen = ++this.#seen;
    if (row.position <= this.#lastSaved) this.#sightings.push({ position: row.position, seen: row.seen });
    this.#handOver(step);
    return true;
  }

  /** What is unsaved, with these of the effects. */
  takeUnsaved(effects: readonly Step[], now: number): Unsaved {
    const unsaved: Unsaved = { steps: this.#unsaved, seen: this.#sightings };
    this.#unsaved = [];
    this.#sightings = [];
    for (const { key, request } of effects) {
      const row = this.#newRow(key, must(request), {
        state: 'waiting',
        value: null,
        startedAt: now,
        finishedAt: null,
      });
      unsaved.steps.push({ ...row, effect: must(request).effect });
    }
    this.#lastSaved = this.#positions;
    return unsaved;
  }

  /** The store refused what `takeUnsaved` gave. */
  putBack({ steps, seen }: Unsaved): void {
    this.#unsaved = steps.filter(({ effect }) => !effect).concat(this.#unsaved);
    this.#sightings = seen;
  }

  /** These effects have been stored. */
  begun(effects: readonly Step[]): void {
    for (const step of effects) {
      this.effects.delete(step);
      this.#setWaiting(step, true);
      must(step.request).effect = undefined;
    }
  }

  blame(error: unknown): Blame | undefined {
    return this.#failures.blame(error, (request) => this.#tally.timesAsked(request));
  }

  #stepAt(key: string): Step {
    const step = this.#steps.get(key) ?? new Step(key);
    this.#steps.set(key, step);
    return step;
  }

  /** The step is both asked for and on record. */
  #match(step: Step): void {
    const { state, seen } = must(step.row);
    this.#missed?.delete(step);
    this.effects.delete(step);
    this.#setWaiting(step, state === 'waiting');
    if (state !== 'waiting' && seen === null) this.#arrivals.push(step, finishedBefore);
  }

  #setWaiting(step: Step, waiting: boolean): void {
    if (step.waiting !== waiting) this.#waiting += waiting ? 1 : -1;
    step.waiting = waiting;
  }

  #newRow(
    key: string,
    { kind, name, target }: Naming,
    { state, value, startedAt, finishedAt }: Result,
  ): StepRow {
    const position = ++this.#positions;
    return {
      position,
      key,
      kind,
      name,
      target: target ?? null,
      state,
      seen: null,
      startedAt,
      finishedAt,
      value,
    };
  }

  /** The first execution gets a copy made from the record too, so that no replay can differ from it. */
  #handOver(step: Step): void {
    const row = must(step.row);
    const { state, value } = row;
    this.#steps.delete(step.key);
    this.bytes += value?.length ?? 0;
    this.#values.moveTo(step.key);
    this.#tally.noteResult();
    if (state !== 'failed') {
      this.#failures.completed(row, step.trail);
      step.resolve(must(step.request).decode(value));
      return;
    }
    const error = decodeFailure(must(value));
    this.#failures.failed(row, error);
    step.reject(error);
  }
}
