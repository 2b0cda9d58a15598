import type { z } from 'zod';
import { GatunError } from '../basics/errors.js';
import { validate } from '../basics/validate.js';
import type { Gatun } from '../engine/types.js';
import { AwsError } from './errors.js';
import type { Names } from './names.js';
import type { SizeLimits } from './sns/size-limits.js';

/** What an action works with. */
export interface Context {
  gatun: Gatun;
  names: Names;
  sizeLimits: SizeLimits;
  /** Empty for the one action that needs no signature. */
  accessKeyId: string;
  /** The request's `X-Amzn-Trace-Id`. */
  traceHeader: string | undefined;
  /** Runs a long poll, which ends when the client leaves or the server stops. */
  hold<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T>;
  /** Gives any error its code, and logs the unexpected. */
  explain(error: unknown): AwsError;
}

export type Action = (context: Context, input: unknown) => Promise<object | undefined>;

/** The schemas are strict, so that no parameter is ignored without a word. */
export function action<Input>(
  schema: z.ZodType<Input>,
  run: (context: Context, input: Input) => Promise<object | undefined>,
): Action {
  return (context, input) => run(context, validate(schema, input));
}

/** A request as Node has it. A `Request` and a `Response` would cost more than most actions do. */
export interface Incoming {
  method: string;
  url: URL;
  headers: Partial<Record<string, string>>;
}

export interface Reply {
  status: number;
  headers: Record<string, string>;
  body: string;
}

/** One of the two services, with its wire protocol. */
export interface Service {
  name: 'sns' | 'sqs';
  actions: Readonly<Record<string, Action>>;
  /** Its codes for a bad parameter and for an action that it lacks. */
  codes: { invalid: string; unsupported: string };
  read(request: Incoming, body: string): { action: string; input: unknown };
  reply(action: string, result: object | undefined, requestId: string): Reply;
  refuse(error: AwsError, requestId: string): Reply;
  missing(error: GatunError): AwsError;
}

/** Undefined for an error that nobody expected. */
export function translate(service: Service, error: unknown): AwsError | undefined {
  if (error instanceof AwsError) return error;
  if (!(error instanceof GatunError)) return undefined;
  if (error.code === 'not_found') return service.missing(error);
  if (['invalid', 'too_large', 'conflict'].includes(error.code)) {
    return new AwsError(service.codes.invalid, `Invalid parameter: ${error.message}`);
  }
  if (error.code === 'sealed') return new AwsError('ServiceUnavailable', error.message, 503);
  // The cause may name the database's host, and some callers are not signed.
  return new AwsError('ServiceUnavailable', `Gatun cannot do this now (${error.code}).`, 503);
}
