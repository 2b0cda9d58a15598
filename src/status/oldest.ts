import { NEVER } from '../basics/time.js';
import { feedOf, readDueTimes, type Span, type Tx } from '../core/index.js';

/** The first due time of those that a feed has made. They rank by when they were made, which may be much later. */
export async function readFedDueAt({ db }: Tx, spans: readonly Span[]): Promise<number> {
  const fed = spans.filter(({ owner, stage }) => stage === 'ready' && feedOf(owner));
  const dueTimes = await readDueTimes(
    db,
    fed.map((span) => ({ ...span, count: 1 })),
  );
  return Math.min(NEVER, ...dueTimes.values());
}
