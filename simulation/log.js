// What a run records and the judge reads. It is plain data, and its times are milliseconds from the start.

/** A log of nothing, for providers with these settings. */
export function emptyLog(providers) {
  return {
    providers,
    /**
     * What Gatun accepted, in order: `{ name, provider, lane, group, cost, acceptedAt, dueAt, expiresAt }`. A
     * direct send adds `id`, a delivery `{ topic, publication, cohort, to }`, and a run's call `{ workflow, run }`.
     */
    messages: [],
    /**
     * What the providers saw, in order: `{ name, id, provider, lane, group, attempt, at, endedAt, verdict,
     * retryAfter }`. The verdict is `interrupted` if the caller closed before the reply.
     */
    calls: [],
    /** Sends that were repeated under their key: `{ name, id }`. */
    repeats: [],
    /** `{ scope, from, until }`. */
    holds: [],
    /** `{ at, names }`: every message that the cancel covered, in whatever state. */
    cancels: [],
    /** Each `setGroup`: `{ at, provider, group, rules }`. */
    overrides: [],
    /** `{ lanes, from, until }`. */
    workers: [],
    /** `{ name, cancelled }`, and from the end `{ state, output }`. */
    runs: [],
    /**
     * Readings on the way: `{ at, isSteady, accepted, counts, lanes, finishes, publications, views }`, where `accepted`
     * is how many `messages` had then.
     */
    looks: [],
    /** Whatever Gatun logged as a warning or an error. */
    warnings: [],
    /** The last reading: `{ at, counts, listed, views, publications }`. */
    end: undefined,
  };
}
