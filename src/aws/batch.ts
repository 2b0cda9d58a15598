import { z } from 'zod';
import { AwsError } from './errors.js';
import type { Action, Context } from './service.js';

const MAX_ENTRIES = 10;

export const entriesSchema = z.array(z.looseObject({ Id: z.string() })).default([]);

type Entries = z.output<typeof entriesSchema>;

/**
 * Starts an action for each entry, in order, so that they share one commit. Each succeeds or fails alone, unless
 * `check` throws for one, which refuses them all.
 */
export async function runBatch(
  context: Context,
  entries: Entries,
  run: Action,
  check?: (entry: Entries[number]) => void,
) {
  if (entries.length === 0) throw new AwsError('EmptyBatchRequest', 'The batch has no entries.');
  if (entries.length > MAX_ENTRIES) {
    throw new AwsError('TooManyEntriesInBatchRequest', `A batch holds ${MAX_ENTRIES} entries at most.`);
  }
  if (!entries.every(({ Id }) => /^[\w-]{1,80}$/.test(Id))) {
    throw new AwsError('InvalidBatchEntryId', 'An Id has up to 80 letters, digits, dashes and underscores.');
  }
  if (new Set(entries.map(({ Id }) => Id)).size < entries.length) {
    throw new AwsError('BatchEntryIdsNotDistinct', 'Two entries have the same Id.');
  }
  for (const entry of entries) check?.(entry);

  const outcomes = await Promise.allSettled(entries.map(async ({ Id, ...entry }) => run(context, entry)));
  const Successful: object[] = [];
  const Failed: object[] = [];
  for (const [index, outcome] of outcomes.entries()) {
    const Id = entries[index]?.Id;
    if (outcome.status === 'fulfilled') Successful.push({ Id, ...outcome.value });
    else {
      const { code, message, isSendersFault } = context.explain(outcome.reason);
      Failed.push({ Id, Code: code, Message: message, SenderFault: isSendersFault });
    }
  }
  return { Successful, Failed };
}

export function checkBatchSize(bytes: number, maxBytes: number): void {
  if (bytes > maxBytes) throw new AwsError('BatchRequestTooLong', `A batch holds ${maxBytes} bytes at most.`);
}
