import { existsSync } from 'node:fs';
import { invalid } from '../basics/errors.js';

/**
 * The entry of SQLite's storage thread. Throws in a bundle, which has neither that file nor the native addon.
 * `field` is the option that named the database.
 */
export function requireSqliteFiles(field: string): URL {
  // A CommonJS bundle has no URL. The path also leads there from dist/cjs.
  const entry = import.meta.url ? new URL('../engine/storage-thread.js', import.meta.url) : undefined;
  // Next.js copies the file under another name, to where it cannot run.
  if (entry?.pathname.endsWith('/engine/storage-thread.js') && existsSync(entry)) return entry;
  throw invalid(
    field,
    "SQLite needs Gatun's storage-thread.js and the native addon better-sqlite3, which a bundle cannot hold. " +
      'Leave gatun out of the bundle and install it beside it (esbuild: --external:gatun; ' +
      "Next.js: serverExternalPackages: ['gatun']), or use PostgreSQL",
  );
}
