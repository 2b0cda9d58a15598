import { emptyReport, type Report, type ReportedReply } from '../core/index.js';
import type { Units } from '../rules/cost.js';
import type { Call, Leased, Skip } from './call.js';

/** Collects what the next turn must be told. */
export class Reporter {
  /** Something in the report should not wait: others must learn of it, or someone awaits it. */
  pressing = false;
  /** Recording it frees a slot that its group may be waiting for. */
  freesGroup = false;
  #report = emptyReport();
  #leases = new Set<number>();

  get size(): number {
    return this.#report.ids.length + this.#report.unused.length;
  }

  get isEmpty(): boolean {
    return this.size === 0 && this.#report.late.length === 0;
  }

  call({ leased, startedAt, timedFrom }: Call, reply: ReportedReply | string, now: number): void {
    const report = this.#report;
    report.ids.push(leased.id);
    report.startedAt.push(startedAt);
    report.durations.push(now - timedFrom);
    report.replies.push(reply);
    this.#leases.add(leased.batch.turn);
    this.pressing ||= typeof reply !== 'string' || leased.batch.awaited;
    this.freesGroup ||= leased.batch.span.counted === true;
  }

  unused({ id, slot, batch }: Leased, why?: Skip): void {
    this.#report.unused.push({ id, slot, ...why });
    this.#leases.add(batch.turn);
    this.pressing = true;
  }

  settled({ id, slot }: Leased, used: Units): void {
    if (!slot) return;
    this.#report.settled.push([id, slot[0], used]);
    this.pressing = true;
  }

  /** Notes a start if it came too long after its slot. */
  started({ slot, batch }: Leased, now: number): void {
    if (slot && now - slot[0] > batch.tolerance) this.#report.late.push([batch.span.grp, slot, now]);
  }

  /** As `started`, also for the other groups of a batch, each of which has a slot in its own limit. */
  callStarted(leased: Leased, now: number): void {
    this.started(leased, now);
    if (leased.riders)
      for (const rider of leased.riders) if (rider.batch.span.rider === 'first') this.started(rider, now);
  }

  take(): Report {
    const report = { ...this.#report, leases: [...this.#leases] };
    this.#report = emptyReport();
    this.#leases.clear();
    this.pressing = false;
    this.freesGroup = false;
    return report;
  }
}
