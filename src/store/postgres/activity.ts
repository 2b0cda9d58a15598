import type { Client, ClientBase, ClientConfig, CustomTypesConfig, Pool } from 'pg';
import { socketOf } from './socket.js';

/** A round trip that has had no answer for a while. */
export interface Suspect {
  client: ClientBase | undefined;
  /** False if the client's process id may be one that a pooler made up. */
  direct: boolean;
  seconds: number;
}

/**
 * A session that waits for its client has nothing to do, so what was sent to it or by it has been lost. Another
 * role's session shows only its locks. Behind a pooler, any session stands in that began its work at the right time.
 */
const BUSY = `
  SELECT position FROM unnest($1::int[], $2::bool[], $3::float8[]) WITH ORDINALITY AS s (id, direct, seconds, position)
  WHERE EXISTS (
    SELECT 1 FROM pg_stat_activity
    WHERE (pid = id OR (NOT direct AND pid <> pg_backend_pid() AND usename = session_user
        AND datname = current_database() AND xact_start < now() - (seconds - 3) * interval '1s'
        AND query_start > now() - (seconds + 2) * interval '1s'))
      AND CASE WHEN cardinality(pg_blocking_pids(pid)) > 0 OR wait_event = 'SyncRep' THEN $4::bool
        ELSE state IS NOT NULL AND wait_event_type IS DISTINCT FROM 'Client' END)`;

/**
 * Asks the server which suspects it is still working for. With `orBlocked`, a wait for a lock or a replica counts as
 * work. The pool may be full, so this has its own connection.
 */
export async function stillBusy<Each extends Suspect>(
  pool: Pool,
  suspects: readonly Each[],
  { signal, orBlocked }: { signal: AbortSignal; orBlocked: boolean },
): Promise<Each[]> {
  // The pool's own class, since it may come from another build of pg, with another transport.
  const client = new (pool as Pool & { Client: new (config: ClientConfig) => Client }).Client(pool.options);
  // The connection and the query reject with the same error.
  client.on('error', () => {});
  signal.addEventListener('abort', () => socketOf(client)?.destroy());
  try {
    await client.connect();
    const { rows } = await client.query({
      text: BUSY,
      rowMode: 'array',
      types: { getTypeParser: () => Number } as CustomTypesConfig,
      values: [
        suspects.map((each) => (each.client as { processID?: number } | undefined)?.processID),
        suspects.map(({ direct }) => direct),
        suspects.map(({ seconds }) => seconds),
        orBlocked,
      ],
    });
    return rows.map(([position]) => suspects[position - 1] as Each);
  } finally {
    void client.end();
    socketOf(client)?.destroy();
  }
}
