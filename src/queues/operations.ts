import type { AnyOperation } from '../core/index.js';
import { clearBatch, findNotEmpty } from './deletion.js';
import { purgeBatch } from './purge.js';
import { redriveStep } from './redrive.js';
import { countMessages, findDue, findOldest } from './standing.js';
import { dropQueue, readStoredQueues, reuseNames, storeQueue } from './stored-rows.js';

export const queueOperations: readonly AnyOperation[] = [
  ...[findDue, findOldest, countMessages, purgeBatch, redriveStep],
  ...[readStoredQueues, storeQueue, dropQueue, reuseNames, findNotEmpty, clearBatch],
];
