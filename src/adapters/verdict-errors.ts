import { oncePerProcess } from '../basics/once-per-process.js';
import { type Duration, toMilliseconds } from '../basics/time.js';
import type { Reply, Verdict } from './adapter.js';

interface VerdictOptions {
  code?: string | number;
  cause?: unknown;
}

/** Thrown by a handler to state a verdict. Any other throw is `retry`. */
@oncePerProcess('VerdictError')
export class VerdictError extends Error {
  readonly reply: Reply<never>;

  constructor(
    verdict: Verdict,
    message: string | undefined,
    options: VerdictOptions,
    more?: Partial<Reply<never>>,
  ) {
    super(message ?? verdict, options);
    this.name = new.target.name;
    this.reply = { verdict, detail: message, code: options.code, ...more };
  }
}

function waitOf({ retryAfter }: { retryAfter?: Duration }): number | undefined {
  return retryAfter === undefined ? undefined : toMilliseconds(retryAfter);
}

/** Try again under the retry policy, and no sooner than `retryAfter`. */
@oncePerProcess('Retry')
export class Retry extends VerdictError {
  constructor(message?: string, options: VerdictOptions & { retryAfter?: Duration } = {}) {
    super('retry', message, options, { retryAfter: waitOf(options) });
  }
}

/**
 * The provider asked for a rest. It costs no attempt.
 *
 * @example
 * throw new Throttled('Quota reached', { retryAfter: '30s' });
 */
@oncePerProcess('Throttled')
export class Throttled extends VerdictError {
  constructor(
    message?: string,
    options: VerdictOptions & { retryAfter?: Duration; scope?: Reply['scope'] } = {},
  ) {
    super('throttled', message, options, { retryAfter: waitOf(options), scope: options.scope });
  }
}

/** This message can never succeed. */
@oncePerProcess('Rejected')
export class Rejected extends VerdictError {
  constructor(message?: string, options: VerdictOptions = {}) {
    super('rejected', message, options);
  }
}

/** The address is dead, or with `optOut` its owner asked us to stop. */
@oncePerProcess('Gone')
export class Gone extends VerdictError {
  constructor(message?: string, options: VerdictOptions & { optOut?: boolean } = {}) {
    super('gone', message, options, { optOut: options.optOut });
  }
}

/** A dead address, or our own wrong account: the reply does not say which. */
@oncePerProcess('Suspect')
export class Suspect extends VerdictError {
  constructor(message?: string, options: VerdictOptions = {}) {
    super('suspect', message, options);
  }
}

/** Our credentials or settings are wrong, so no message can succeed until they are fixed. */
@oncePerProcess('Misconfigured')
export class Misconfigured extends VerdictError {
  constructor(message?: string, options: VerdictOptions = {}) {
    super('misconfigured', message, options);
  }
}

/** The call may have arrived. */
@oncePerProcess('Unknown')
export class Unknown extends VerdictError {
  constructor(message?: string, options: VerdictOptions = {}) {
    super('unknown', message, options);
  }
}
