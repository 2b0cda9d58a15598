import type { OfProvider, OfWorkflow } from '../basics/names.js';
import type { Page, PageQuery } from '../basics/page.js';
import type { Hold, HoldScope } from '../core/index.js';

export interface Resumed {
  released: Hold[];
  /** Holds on other scopes that still stop some or all of this one. */
  remaining: Hold[];
  /** Messages that had failed on the way to a guard's hold, and are now queued again. */
  replayed: number;
  /** Breakers and rests that it has ended. */
  ended: number;
}

export interface HoldsApi<ProviderName extends string = string, WorkflowName extends string = string> {
  /**
   * Pausing a scope that is already paused returns the hold it has, with the new reason added. With `fallback`, which
   * needs `provider`, the messages that have a fallback take it, and the others wait.
   */
  pause<P extends string = string, W extends string = string>(
    options?: HoldScope &
      OfProvider<P, ProviderName> &
      OfWorkflow<W, WorkflowName> & { reason?: string; author?: string; fallback?: boolean },
  ): Promise<Hold>;
  /**
   * Lifts the holds on exactly this scope and Gatun's own holds and stops inside it, or the one hold or stop with this
   * `id`. With `anyway`, a backlog held for a mass failure is finished though most of it fails.
   */
  resume<P extends string = string, W extends string = string>(
    options?: HoldScope &
      OfProvider<P, ProviderName> &
      OfWorkflow<W, WorkflowName> & { id?: string; author?: string; anyway?: boolean },
  ): Promise<Resumed>;
  /** The history, newest first. */
  listHolds(query?: PageQuery & { active?: boolean }): Promise<Page<Hold>>;
}
