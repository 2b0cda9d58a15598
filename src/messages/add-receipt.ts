import { notFound } from '../basics/errors.js';
import { formatId, type ParsedId } from '../basics/ids.js';
import { isoTime } from '../basics/time.js';
import { insertHistory } from '../dispatch/ledger/outcome.js';
import { operation, readTime } from '../dispatch/operation.js';
import { locateOne } from './read.js';
import type { Receipt } from './types.js';

export const addReceipt = operation(
  'messages.addReceipt',
  'write',
  async (tx, { id, status, code }: Omit<Receipt, 'receivedAt'> & { id: ParsedId }) => {
    const publicId = formatId('msg', id.salt, id.id);
    const [message, now] = await Promise.all([locateOne(tx, id), readTime(tx)]);
    if (!message) throw notFound('message', publicId);
    const receipt: Receipt = { status, ...(code && { code }), receivedAt: isoTime(now) };
    tx.db.write(
      insertHistory([{ messageId: id.id, kind: 'receipt', position: now, entry: JSON.stringify(receipt) }]),
    );
    const { address, envelope } = message;
    tx.events.push({
      type: 'receipt',
      id: publicId,
      provider: envelope.provider,
      ...(address && { to: address }),
      ...receipt,
    });
  },
);
