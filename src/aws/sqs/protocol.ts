import { z } from 'zod';
import { AwsError } from '../errors.js';
import { parseJson } from '../input.js';
import type { Reply, Service } from '../service.js';
import { handleActions } from './handles.js';
import { moveActions } from './move-tasks.js';
import { queueActions } from './queues.js';
import { receiveActions } from './receive.js';
import { sendActions } from './send.js';

/** The codes of the Query protocol, by which the SDKs still tell errors apart. */
const LEGACY_CODES: Record<string, string> = {
  QueueDoesNotExist: 'AWS.SimpleQueueService.NonExistentQueue',
  QueueNameExists: 'QueueAlreadyExists',
  ...Object.fromEntries(
    [
      'BatchEntryIdsNotDistinct',
      'BatchRequestTooLong',
      'EmptyBatchRequest',
      'InvalidBatchEntryId',
      'TooManyEntriesInBatchRequest',
      'UnsupportedOperation',
    ].map((code) => [code, `AWS.SimpleQueueService.${code}`]),
  ),
};

export const legacyCode = (code: string) => LEGACY_CODES[code] ?? code;

/** Current SDKs speak JSON, and name the action in a header. */
export const sqs: Service = {
  name: 'sqs',
  actions: { ...queueActions, ...sendActions, ...receiveActions, ...handleActions, ...moveActions },
  codes: { invalid: 'InvalidParameterValue', unsupported: 'UnsupportedOperation' },
  missing: ({ message }) => new AwsError('QueueDoesNotExist', message),

  read: ({ headers }, body) => ({
    action: headers['x-amz-target']?.replace(/^AmazonSQS\./, '') ?? '',
    input: parseJson(z.unknown(), body || '{}', 'body'),
  }),

  reply: (_, result = {}, requestId) => respond(200, requestId, result),

  refuse: ({ code, message, status, isSendersFault }, requestId) =>
    respond(
      status,
      requestId,
      { __type: `com.amazonaws.sqs#${code}`, message },
      {
        'x-amzn-query-error': `${legacyCode(code)};${isSendersFault ? 'Sender' : 'Receiver'}`,
      },
    ),
};

function respond(status: number, requestId: string, body: object, more?: Record<string, string>): Reply {
  const headers = { 'content-type': 'application/x-amz-json-1.0', 'x-amzn-requestid': requestId, ...more };
  return { status, headers, body: JSON.stringify(body) };
}
