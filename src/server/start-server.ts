import type { Providers } from '../adapters/adapter.js';
import type { Gatun } from '../engine/types.js';
import type { Topics } from '../topics/types.js';
import type { Workflows } from '../workflows/types.js';
import { createApp } from './app.js';
import { listen, type Server } from './listen.js';
import { DEFAULT_HOST, DEFAULT_PORT, type ServerOptions } from './options.js';
import { refuseShortKeys } from './short-keys.js';

/**
 * Serves the API and the dashboard on a port of their own. It starts no worker.
 *
 * @example
 * const server = await startServer(gatun, { keys: [{ name: 'ops', key, scope: 'admin' }] });
 */
export async function startServer<P extends Providers, T extends Topics, W extends Workflows>(
  gatun: Gatun<P, T, W>,
  options: ServerOptions,
): Promise<Server> {
  const { host = DEFAULT_HOST, port = DEFAULT_PORT, basePath = '' } = options;
  const app = createApp(gatun, options);
  refuseShortKeys(options.keys, host, 'server.keys');
  const server = await listen(app, { host, port, field: 'server' });
  return { ...server, url: server.url + basePath.replace(/\/$/, '') };
}
