/** For `gatun/server`, whose replicas share nothing but the database. */
export interface SessionsApi {
  /** Remembers that a dashboard session has been signed out of, for the `lifetime` that it may have left. */
  endSession(id: string, lifetime: number): Promise<void>;
  hasSessionEnded(id: string): Promise<boolean>;
}
