import type { Keyring } from '../../basics/keyring.js';
import type { SealedColumn } from '../../store/reseal.js';
import { sql } from '../../store/sql.js';
import { callText, fromRecord, parseCalls, resealAnswer, toCall, toRecord } from '../call-record.js';
import { resealExtra, sealAttempt } from '../sealing.js';

const BY_ID = { id: 'int' } as const;
const BY_LAST_ID = { lastId: 'int' } as const;

/** A span carries the record of a call while it waits for a receipt, or goes on to a repeat. */
function resealRecords(json: string, keyring: Keyring): string {
  if (!json.includes('"record":')) return json;
  return JSON.stringify(JSON.parse(json), (name, value) =>
    name === 'record' && typeof value === 'string'
      ? toRecord(resealAnswer(fromRecord(value), keyring))
      : value,
  );
}

/** In the order in which values move between them. */
export const SEALED_MESSAGE_COLUMNS: readonly SealedColumn[] = [
  { table: 'messages', column: 'payload', key: BY_ID, where: sql`provider NOT LIKE '@%'` },
  { table: 'messages', column: 'extra', key: BY_ID, reseal: resealExtra },
  { table: 'inbox', column: 'spans', key: BY_LAST_ID, reseal: resealRecords },
  { table: 'waiting', column: 'attempts', key: BY_LAST_ID, reseal: resealRecords },
  { table: 'leases', column: 'spans', key: { worker: 'text', turn: 'int' }, reseal: resealRecords },
  { table: 'outcomes', column: 'replay', key: BY_LAST_ID, reseal: resealRecords },
  {
    table: 'outcomes',
    column: 'calls',
    key: BY_LAST_ID,
    reseal: (calls, keyring) =>
      parseCalls(calls)
        .map((call) => callText(resealAnswer(toCall(call), keyring)))
        .join(),
  },
  {
    table: 'message_history',
    column: 'entry',
    key: BY_ID,
    where: sql`kind = 'attempt'`,
    reseal: (entry, keyring) => JSON.stringify(sealAttempt(JSON.parse(entry), keyring)),
  },
];
