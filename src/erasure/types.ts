/** How many of each were erased. */
export interface Erased {
  messages: number;
  subscriptions: number;
  publications: number;
  runs: number;
  schedules: number;
}

export interface ErasureApi {
  /**
   * Cancels what waits for one address or one group, and removes what is stored of it, with every provider. An
   * opt-out stays in force, as a hash. It cannot be undone. If it is interrupted, call it again.
   *
   * @example
   * await gatun.erase({ to: 'ada@example.com' });
   */
  erase(target: { to: string; group?: never } | { group: string; to?: never }): Promise<Erased>;
}
