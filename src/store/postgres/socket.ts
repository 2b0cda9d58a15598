import type { Socket } from 'node:net';
import type { Client, ClientBase, Pool, PoolClient } from 'pg';

export function socketOf(client: ClientBase | undefined): Socket | undefined {
  return (client as Partial<Client> | undefined)?.connection?.stream as Socket | undefined;
}

/** pg alone would wait for the server to close its end, which a silent one never does. */
export function discard(client: PoolClient): void {
  client.release(true);
  socketOf(client)?.destroy();
}

/** The clients that have a place in the pool and are still connecting. pg has no public way to them. */
export function stillConnecting(pool: Pool): ClientBase[] {
  const { _clients = [] } = pool as { _clients?: (ClientBase & { _connecting: boolean })[] };
  return _clients.filter((client) => client._connecting);
}
