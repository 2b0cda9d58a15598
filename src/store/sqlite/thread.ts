import { parentPort, workerData } from 'node:worker_threads';
import { must } from '../../basics/errors.js';
import { migrate } from '../migrate.js';
import type { StoreOperation } from '../store.js';
import { Bell } from './bell.js';
import { explainSqliteError, SqliteConnection } from './connection.js';
import { type Answer, flattenError, type Request, type ThreadData } from './protocol.js';

/** The body of the storage thread: runs whole transactions, one at a time, off the host's event loop. */
export async function serveSqlite<Context>(
  operations: readonly StoreOperation<never, unknown, Context>[],
  context: Context,
): Promise<void> {
  const port = must(parentPort);
  const { path, sender } = workerData as ThreadData;
  const byName = new Map(operations.map((operation) => [operation.name, operation]));
  const answer = (message: Answer) => port.postMessage(message);
  const refuse = (error: unknown) => answer({ error: flattenError(explainSqliteError(error, path)) });

  let connection: SqliteConnection;
  let bell: Bell;
  try {
    connection = new SqliteConnection(path);
    const migrated = await connection.transact('write', undefined, migrate);
    bell = new Bell(path, sender);
    answer(migrated);
  } catch (error) {
    return refuse(error);
  }

  // A transaction awaits nothing but settled promises, so it ends before the next message is delivered.
  port.on('message', async (request: Request) => {
    if (request === 'close') {
      connection.close();
      bell.close();
      return port.close();
    }
    const [name, input, now] = request;
    try {
      const { mode, run } = must(byName.get(name));
      const committed = await connection.transact(mode, now, (db) => run(db, input as never, context));
      bell.ring(committed.hints);
      answer(committed);
    } catch (error) {
      refuse(error);
    }
  });
}
