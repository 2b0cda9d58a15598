import type { Extension } from '../dispatch/extension.js';
import { copyFailedDeliveries } from './dead-letters.js';
import { clearBatch, findNotEmpty } from './deletion.js';
import { pull } from './pull.js';
import { purgeBatch } from './purge.js';
import { settle } from './settle.js';
import { countMessages, findDue } from './standing.js';
import { dropQueue, readStoredQueues, reuseNames, storeQueue } from './stored-rows.js';

export const queuesExtension: Extension = {
  operations: [
    ...[pull, settle, findDue, countMessages, purgeBatch],
    ...[readStoredQueues, storeQueue, dropQueue, reuseNames, findNotEmpty, clearBatch],
  ],
  moved: copyFailedDeliveries,
};
