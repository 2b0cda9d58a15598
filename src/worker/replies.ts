import { StringDecoder } from 'node:string_decoder';
import { REPLY_SCOPES, type Reply, VERDICTS } from '../adapters/adapter.js';
import { VerdictError } from '../adapters/verdict-errors.js';
import { messageOf } from '../basics/errors.js';
import { fromJson, toJson } from '../basics/json.js';
import { DAY } from '../basics/time.js';
import { toRecord } from '../core/index.js';
import { MAX_ADDRESSES } from '../rules/blame/scopes.js';
import { URGENT } from '../rules/lanes.js';
import { MAX_DETAIL, oneLine, safeDetail } from '../runtime/redact.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Call, extraOf, payloadOf } from './call.js';

// Whatever an adapter returns or throws becomes plain, bounded data here, before it goes near the store.

const MAX_CODE = 100;
const MAX_BODY_BYTES = 2048;
/** A result that nobody waits for is kept only as a convenience. */
const MAX_UNAWAITED_RESULT = 16_384;
/** A provider that names a longer wait has more likely mixed up its units. */
const MAX_RETRY_AFTER = 3 * DAY;

type Storage = Pick<Runtime, 'maxPayloadBytes' | 'keyring'>;

export function replyToError(error: unknown, call: Call): Reply {
  const verdict = call.written ? 'unknown' : 'retry';
  try {
    if (error instanceof VerdictError) return error.reply;
    return { verdict, detail: call.timedOut ? 'The call timed out.' : messageOf(error) };
  } catch {
    return { verdict, detail: 'The adapter threw something that cannot be read.' };
  }
}

/** The form in which a `Report` carries a reply. */
export function encodeReply(reply: Reply, call: Call, storage: Storage): Reply<string> | string {
  try {
    return encode(reply, call, storage);
  } catch {
    return { verdict: call.written ? 'unknown' : 'retry', detail: "The adapter's reply cannot be read." };
  }
}

function encode(reply: Reply, call: Call, storage: Storage): Reply<string> | string {
  if (!VERDICTS.includes(reply?.verdict))
    return { verdict: call.written ? 'unknown' : 'retry', detail: 'The adapter returned no verdict.' };
  const { verdict, retryAfter, alert } = reply;
  const body = bodyOf(reply, call);
  const record = verdict === 'sent' ? recordOf(reply, body, call, storage) : undefined;
  if (record !== undefined && !retryAfter && !alert) return record;
  return { ...plainReply(reply, (detail) => detailOf(detail, call)), body, result: record };
}

/** All but the result, with nothing in it that a thread or the store could refuse. */
export function plainReply(reply: Reply, redacted: (detail: string) => string): Reply<string> {
  const { verdict, retryAfter, alert } = reply;
  return {
    verdict,
    code: codeOf(reply),
    detail: reply.detail ? redacted(String(reply.detail)) : undefined,
    retryAfter:
      typeof retryAfter === 'number' && retryAfter >= 0 ? Math.min(retryAfter, MAX_RETRY_AFTER) : undefined,
    scope: REPLY_SCOPES.find((scope) => scope === reply.scope),
    addresses: Array.isArray(reply.addresses)
      ? reply.addresses.slice(0, MAX_ADDRESSES).map(String)
      : undefined,
    optOut: reply.optOut === true,
    goneSince: Number.isFinite(reply.goneSince) ? reply.goneSince : undefined,
    mayHaveArrived: reply.mayHaveArrived === true,
    final: reply.final === true,
    alert: alert === true,
  };
}

function codeOf({ code }: Reply): Reply['code'] {
  return Number.isFinite(code) ? code : code ? oneLine(code, MAX_CODE) : undefined;
}

export function detailOf(detail: string, { leased }: Call): string {
  return safeDetail(detail, fromJson(payloadOf(leased)), extraOf(leased).data);
}

/** Nothing is kept for a message whose payload is to be erased, which the reply may quote. */
function bodyOf({ body }: Reply, { leased }: Call): string | undefined {
  const { lane, expiresAt } = leased.batch.span;
  if (!body || (lane === URGENT && expiresAt !== undefined)) return undefined;
  const bytes = Buffer.from(String(body).slice(0, MAX_BODY_BYTES)).subarray(0, MAX_BODY_BYTES);
  return new StringDecoder().write(bytes);
}

function recordOf(
  reply: Reply,
  text: string | undefined,
  call: Call,
  { maxPayloadBytes, keyring }: Storage,
): string {
  const [code, body] = [codeOf(reply), keyring.seal(text && JSON.stringify(text))];
  if (reply.result === undefined) return toRecord({ code, body });
  try {
    const json = toJson(
      reply.result,
      'result',
      call.leased.batch.awaited ? maxPayloadBytes : MAX_UNAWAITED_RESULT,
    );
    return toRecord({ code, body, result: keyring.seal(json ?? 'null') });
  } catch (error) {
    // The call succeeded all the same, and must not be made again.
    return toRecord({ code, body, whyNoResult: oneLine(messageOf(error), MAX_DETAIL) });
  }
}
