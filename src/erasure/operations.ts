import { deleteBatch, operation } from '../core/index.js';
import { sql } from '../store/sql.js';
import { forgetAddress, forgetGroup, forgetLeft } from './addresses.js';
import { eraseFound, findMessages } from './messages.js';
import {
  erasePublications,
  findEvents,
  findHashed,
  findPublications,
  findUnfinished,
} from './publications.js';
import { eraseRuns, eraseSignals, eraseStepNames } from './runs.js';
import { eraseSchedules, findSchedules } from './schedules.js';
import { eraseSubscriptions, findSubscriptions } from './subscriptions.js';

/** Says whether there may be more. */
export const eraseKeys = operation('erasure.eraseKeys', 'write', ({ db }, owner: string) =>
  deleteBatch(db, 'customer_keys', 'id', sql`owner = ${owner}`),
);

export const erasureOperations = [
  ...[findMessages, findSubscriptions, findPublications, findUnfinished, findEvents, findHashed],
  ...[eraseFound, eraseSubscriptions, erasePublications, eraseKeys, forgetAddress, forgetGroup, forgetLeft],
  ...[eraseRuns, eraseSignals, eraseStepNames, findSchedules, eraseSchedules],
];
