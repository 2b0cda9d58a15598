import { createGatun, queue } from 'gatun';
import { startServer } from 'gatun/server';

/** Calls `use` with the URL and the key of a server. */
export async function withServer(use) {
  const key = 'a-key-for-this-check';
  const gatun = await createGatun({ database: './client.db', providers: { jobs: queue() } });
  const server = await startServer(gatun, { port: 0, keys: [{ name: 'check', key, scope: 'admin' }] });
  await use(server.url, key);
  await server.close();
  await gatun.close();
}
