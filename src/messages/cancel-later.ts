import type { ParsedId } from '../basics/ids.js';
import {
  type Cutoff,
  cancelBatch,
  cancelNamed,
  lockProvider,
  MESSAGES_SUBJECT,
  type Named,
  operation,
  readTime,
  recordIntents,
  type Tx,
  withdrawMessages,
} from '../core/index.js';
import { ID_BLOCK } from '../store/store.js';
import { existing } from './change.js';

/** The batches of a large cancel that share a transaction. */
const STEPS = 5;

/** How far a cancel of many has come. What publications have yet to make goes first. */
type Progress = { selection: Named; stage: 'unmade' | 'made'; after: number };
type Cancel = { id: number; author: string } | Progress;

/** Records a cancel in the caller's transaction. It covers what was sent before it, and nothing that is sent after. */
export const cancelLater = operation(
  'messages.cancelLater',
  'write',
  async (tx, target: { id: ParsedId; author: string } | Named[]) => {
    const record = (provider: string, holdsBelow: number, input: Cancel) =>
      recordIntents(tx.db, [{ subject: MESSAGES_SUBJECT, kind: 'cancel', provider, holdsBelow, input }]);
    if (!Array.isArray(target)) {
      const { provider, id } = await existing(tx, target.id);
      // A row of the inbox is known by its last id.
      return record(provider, id + ID_BLOCK, { id, author: target.author });
    }
    const [at, messageId] = await Promise.all([readTime(tx), tx.db.reserveIds(ID_BLOCK)]);
    const cutoff: Cutoff = { at, messageId, ...(await tx.seams.supplier.cutoff(tx, at)) };
    for (const selection of target)
      record(selection.provider, messageId, {
        selection: { ...selection, cutoff },
        stage: 'unmade',
        after: 0,
      });
  },
);

export async function applyCancel(tx: Tx, cancel: Cancel): Promise<Progress | undefined> {
  if ('id' in cancel)
    return void (await withdrawMessages(tx, [cancel.id], { recall: true, author: cancel.author }));
  let progress: Progress | undefined = cancel;
  for (let steps = 0; progress && steps < STEPS; steps++) progress = await step(tx, progress);
  return progress;
}

async function step(tx: Tx, progress: Progress): Promise<Progress | undefined> {
  const { selection, stage, after } = progress;
  if (isNamed(selection)) {
    const { next } = await cancelNamed(tx, selection);
    return next && { ...progress, selection: { ...selection, after: next } };
  }
  const cancel = stage === 'unmade' ? tx.seams.supplier.cancel : cancelBatch;
  const { next } = await cancel(await lockProvider(tx, selection.provider), selection, after);
  if (next !== undefined) return { ...progress, after: next };
  return stage === 'unmade' ? { selection, stage: 'made', after: 0 } : undefined;
}

export function isNamed({ address, replaceKey }: Named): boolean {
  return address !== undefined || replaceKey !== undefined;
}
