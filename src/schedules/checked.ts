import type { Providers } from '../adapters/adapter.js';
import type { IfOpen, Known } from '../basics/names.js';
import type { AddressedMessage } from '../messages/types.js';
import type { InputOf, Workflows } from '../workflows/types.js';

type RunOf<W extends Workflows, Declared extends string> = {
  [Name in Declared]: { workflow: Name } & (undefined extends InputOf<W[Name]>
    ? { input?: InputOf<W[Name]> }
    : { input: InputOf<W[Name]> });
}[Declared];

/**
 * Checks a config's schedules against the rest of it, as `send` and `startRun` are checked. The last four parameters
 * are inferred: the workflows that are declared, and the providers, workflows and categories that schedules name.
 */
export interface CheckedSchedules<
  P extends Providers,
  W extends Workflows,
  C extends string,
  Declared extends string,
  Sends extends string,
  Runs extends string,
  Category extends string,
> {
  workflows?: Record<Declared, unknown>;
  schedules?: Record<
    string,
    {
      cron: string;
      send?: { provider: Sends; category?: Known<Category, NoInfer<C>> } & NoInfer<
        AddressedMessage<P> | IfOpen<Sends, object>
      >;
      publish?: { topic: string; category?: Known<Category, NoInfer<C>> };
      run?: { workflow: Runs } & NoInfer<RunOf<W, Declared> | IfOpen<Runs, object>>;
    }
  >;
}
