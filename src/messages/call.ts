import { GatunError, must } from '../basics/errors.js';
import { parseId } from '../basics/ids.js';
import { oncePerProcess } from '../basics/once-per-process.js';
import { callOf, type FailureCause, type FinalState, operation, readOutcomes } from '../core/index.js';

/** How an awaited message ended. */
export interface Finished {
  state: FinalState;
  cause?: FailureCause;
  detail?: string;
  /** As JSON, or sealed. */
  result?: string;
  /** It was sent, but its result could not be stored. */
  whyNoResult?: string;
}

/**
 * The message that a `call`, a `fetch` or a workflow awaited was not sent.
 *
 * @example
 * if (error instanceof NotSentError && error.reason === 'gone') await forget(token);
 */
@oncePerProcess('NotSentError')
export class NotSentError extends GatunError {
  override readonly name = 'NotSentError';
  readonly messageId: string;
  readonly state: Exclude<FinalState, 'sent'>;
  /** The cause of a failure, or else the state. */
  readonly reason: FailureCause | 'expired' | 'cancelled';

  constructor(messageId: string, state: NotSentError['state'], cause?: FailureCause, detail?: string) {
    const how = state === 'failed' ? `failed (${cause})` : state === 'expired' ? 'expired' : 'was cancelled';
    super('not_sent', `Message ${messageId} ${how}${detail ? `: ${detail}` : '.'}`);
    this.messageId = messageId;
    this.state = state;
    this.reason = state === 'failed' ? (cause ?? 'unknown') : state;
  }
}

export function resultOf(
  id: string,
  { state, cause, detail, result, whyNoResult }: Finished,
): string | undefined {
  if (state !== 'sent') throw new NotSentError(id, state, cause, detail);
  if (whyNoResult)
    throw new GatunError('invalid', `Message ${id} was sent, but its ${whyNoResult}`, { field: 'result' });
  return result;
}

export const readFinished = operation('messages.finished', 'poll', async (tx, publicIds: string[]) => {
  const byId = new Map(publicIds.map((publicId) => [must(parseId('msg', publicId)).id, publicId]));
  return (await readOutcomes(tx, [...byId.keys()])).map((outcome): [string, Finished] => {
    const { result, whyNoResult } = callOf(outcome, outcome.id) ?? {};
    const { state, cause, detail } = outcome;
    return [
      must(byId.get(outcome.id)),
      { state, cause: cause ?? undefined, detail: detail ?? undefined, result, whyNoResult },
    ];
  });
});
