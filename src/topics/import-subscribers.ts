import { z } from 'zod';
import type { ResolvedProvider } from '../adapters/resolve.js';
import { GatunError } from '../basics/errors.js';
import { toJson } from '../basics/json.js';
import { timeZoneSchema } from '../basics/time-schemas.js';
import { fields, unsealedSchema, validate } from '../basics/validate.js';
import { addressSchema } from '../messages/schemas.js';
import { keyed } from '../runtime/address-keys.js';
import { groupFor } from '../runtime/message-checks.js';
import type { Runtime } from '../runtime/runtime.js';
import { BATCH_ROWS, discardCohorts } from './cohorts.js';
import { applyImportUpdates, beginImport, completeImport, type ImportedRow, importRows } from './imports.js';
import { MAX_SUBSCRIPTION_BYTES } from './prepare-subscription.js';
import type { ImportedSubscriber } from './types.js';

const subscriberSchema = fields({
  to: addressSchema,
  data: unsealedSchema.optional(),
  timezone: timeZoneSchema.optional(),
  source: z.string().optional(),
});

/** A batch also ends at this much data. */
const BATCH_BYTES = 4 * 2 ** 20;

export async function importSubscribers(
  runtime: Runtime,
  { topic, provider, label }: { topic: string; provider: ResolvedProvider; label: string },
  subscribers: AsyncIterable<ImportedSubscriber> | Iterable<ImportedSubscriber>,
): Promise<{ cohort: string; added: number; existing: number }> {
  const { cohort, stale, lastSuppression } = await runtime.run(beginImport, {
    topic,
    provider: provider.name,
    label,
  });
  await discardCohorts(runtime, stale);
  let total = 0;
  let added = 0;
  // One batch is stored while the next is read.
  let storing: Promise<unknown> = Promise.resolve();
  try {
    for await (const rows of batches(provider, subscribers)) {
      await storing;
      storing = runtime.run(importRows, { cohort, offset: total, rows }).then((count) => {
        added += count;
      });
      storing.catch(() => {});
      total += rows.length;
    }
    await storing;
    await runtime.run(completeImport, { cohort, lastSuppression });
  } catch (error) {
    await Promise.allSettled([storing]);
    // If this fails too, the cohort stays unseen until pruning or the next import deletes it.
    await discardCohorts(runtime, [cohort]).catch(() => {});
    throw error;
  }
  while (await runtime.run(applyImportUpdates, cohort));
  return { cohort: label, added, existing: total - added };
}

async function* batches(
  provider: ResolvedProvider,
  subscribers: AsyncIterable<ImportedSubscriber> | Iterable<ImportedSubscriber>,
): AsyncGenerator<ImportedRow[]> {
  let rows: ImportedRow[] = [];
  let bytes = 0;
  let count = 0;
  for await (const subscriber of subscribers) {
    const row = check(provider, subscriber, ++count);
    bytes += row.extra?.length ?? 0;
    if (rows.push(row) < BATCH_ROWS && bytes < BATCH_BYTES) continue;
    yield rows;
    [rows, bytes] = [[], 0];
  }
  if (rows.length > 0) yield rows;
}

function check(provider: ResolvedProvider, subscriber: ImportedSubscriber, number: number): ImportedRow {
  try {
    const { to, data, timezone } = validate(subscriberSchema, subscriber);
    return {
      grp: groupFor(provider, to),
      ...keyed(provider, to),
      extra:
        data === undefined && !timezone
          ? undefined
          : toJson({ data, timezone }, 'data', MAX_SUBSCRIPTION_BYTES),
      timezone,
    };
  } catch (error) {
    if (!(error instanceof GatunError)) throw error;
    const where = subscriber?.source ?? `subscriber ${number}`;
    throw new GatunError(error.code, `${where}: ${error.message}. Nothing was imported.`, {
      field: error.field,
    });
  }
}
