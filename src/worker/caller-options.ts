import type { Reply } from '../adapters/adapter.js';
import type { ResolvedProvider } from '../adapters/resolve.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Leased } from './call.js';
import type { DatabaseTime } from './database-time.js';
import type { Personalise } from './prepare-delivery.js';
import type { Reporter } from './reporter.js';

export interface CallerOptions {
  runtime: Runtime;
  provider: ResolvedProvider;
  time: DatabaseTime;
  reporter: Reporter;
  personalise: Personalise;
  /** A call has settled, with its reply unless it was abandoned, or something else is in the report. */
  onChange(ended?: Leased, reply?: Reply<string> | string): void;
}
