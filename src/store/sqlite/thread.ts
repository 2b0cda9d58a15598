import { type MessagePort, parentPort, receiveMessageOnPort } from 'node:worker_threads';
import { must } from '../../basics/errors.js';
import { Keyring } from '../../basics/keyring.js';
import { migrate } from '../migrate.js';
import type { StoreOperation } from '../store.js';
import { explainSqliteError, SqliteConnection } from './connection.js';
import { HintFile } from './hint-file.js';
import { type Answer, flattenError, type Opening, type Request } from './protocol.js';

/**
 * While requests come back to back, the thread waits this many milliseconds for the next without sleeping.
 * Waking it would be a sixth of the time of a send.
 */
const LINGER = 0.1;

type Operations<Context> = readonly StoreOperation<never, unknown, Context>[];

/** The body of the storage thread: runs whole transactions, one at a time, off the host's event loop. */
export function serveSqlite<Context>(operations: Operations<Context>, context: Context): void {
  must(parentPort).once('message', (opening: Opening) => serveFile(opening, operations, context));
}

/** If the file cannot be opened, nothing listens any more, and the thread ends. */
async function serveFile<Context>(
  { path, sender, keys }: Opening,
  operations: Operations<Context>,
  context: Context,
): Promise<void> {
  const port = must(parentPort);
  const byName = new Map(operations.map((operation) => [operation.name, operation]));
  const answer = (message: Answer) => port.postMessage(message);
  const refuse = (error: unknown) => answer({ error: flattenError(explainSqliteError(error, path)) });

  let connection: SqliteConnection;
  let hints: HintFile;
  try {
    connection = new SqliteConnection(path, new Keyring(keys));
    const migrated = await connection.transact('write', undefined, migrate);
    hints = new HintFile(path, sender);
    answer(migrated);
  } catch (error) {
    return refuse(error);
  }

  async function serve([name, input, now]: Exclude<Request, 'close'>, inBurst: boolean): Promise<void> {
    try {
      const { mode, run } = must(byName.get(name));
      const committed = await connection.transact(mode, now, (db) => run(db, input as never, context));
      // Whoever is woken first gets the free core. In a burst the caller is waiting to send more.
      if (inBurst) answer(committed);
      hints.announce(committed.hints);
      if (!inBurst) answer(committed);
    } catch (error) {
      refuse(error);
    }
  }

  let sleptAt = 0;
  // A transaction awaits nothing but settled promises, so it ends before the next message is delivered.
  port.on('message', async function serveFrom(first: Request) {
    const patience = performance.now() - sleptAt < 2 * LINGER ? LINGER : 0;
    for (let request: Request | undefined = first; request; request = nextRequest(port, patience)) {
      if (request === 'close') {
        connection.close();
        hints.close();
        port.off('message', serveFrom);
        serveSqlite(operations, context);
        return answer({ output: undefined, hints: [] });
      }
      await serve(request, patience > 0);
    }
    sleptAt = performance.now();
  });
}

function nextRequest(port: MessagePort, patience: number): Request | undefined {
  for (const until = performance.now() + patience; ; ) {
    const received = receiveMessageOnPort(port);
    if (received || performance.now() >= until) return received?.message;
  }
}
