import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { handler } from 'gatun';
import { drain } from 'gatun/testing';
import { expect, onTestFinished, test } from 'vitest';
import { numbered } from '../support/stage.js';
import { sqlite } from '../support/stores.js';

const REQUESTS = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(40);

/** Serves a stream of requests in this process until the test ends. It resolves once some have been answered. */
async function serveRequests() {
  const server = createServer((_, response) => response.end()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const client = connect(server.address().port, '127.0.0.1');
  const timer = setInterval(() => client.write(REQUESTS), 50);
  onTestFinished(() => {
    clearInterval(timer);
    client.destroy();
    server.closeAllConnections();
    server.close();
  });
  await once(client, 'data');
}

test('while the host serves requests, bulk starts ten calls at a time and still finishes', async () => {
  /** How many calls began each time before anything else could run. */
  const bursts = [];
  let burst = 0;
  const api = handler(() => {
    if (burst++ > 0) return;
    queueMicrotask(() => {
      bursts.push(burst);
      burst = 0;
    });
  });
  const gatun = await sqlite.open({ providers: { api } });
  await gatun.startWorker();
  await serveRequests();
  await gatun.sendMany('api', numbered(2000, { lane: 'bulk' }));
  await drain(gatun);
  expect(Math.max(...bursts)).toBeLessThanOrEqual(10);
  expect((await gatun.status()).providers.api.counts).toMatchObject({ sent: 2000 });
});
