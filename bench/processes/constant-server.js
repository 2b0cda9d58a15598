import { once } from 'node:events';
import { createServer } from 'node:http';
import { payload } from '../tools.js';

const ID = '00000000-0000-4000-8000-000000000000';
const ten = (make) => Array.from({ length: 10 }, (_, index) => make(String(index)));

const Body = JSON.stringify(payload());
const REPLIES = {
  'AmazonSQS.ReceiveMessage': JSON.stringify({
    Messages: ten(() => ({ MessageId: ID, ReceiptHandle: 'r'.repeat(24), Body, MD5OfBody: '0'.repeat(32) })),
  }),
  'AmazonSQS.DeleteMessageBatch': JSON.stringify({ Successful: ten((Id) => ({ Id })), Failed: [] }),
  publish: `<PublishResponse><PublishResult><MessageId>${ID}</MessageId></PublishResult></PublishResponse>`,
};

/** Reads each request, checks nothing, and answers with a constant: the most that a client could get from any server. */
export default async function constantServer() {
  const server = createServer((request, response) => {
    request.resume().on('end', () => response.end(REPLIES[request.headers['x-amz-target'] ?? 'publish']));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: () => `http://127.0.0.1:${server.address().port}` };
}
