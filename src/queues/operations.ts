import type { AnyOperation } from '../core/index.js';
import { clearBatch, findNotEmpty } from './deletion.js';
import { purgeBatch } from './purge.js';
import { countMessages, findDue } from './standing.js';
import { awaitQueue, dropQueue, readStoredQueues, reuseNames, storeQueue } from './stored-rows.js';

export const queueOperations: readonly AnyOperation[] = [
  ...[findDue, countMessages, purgeBatch],
  ...[readStoredQueues, storeQueue, dropQueue, awaitQueue, reuseNames, findNotEmpty, clearBatch],
];
