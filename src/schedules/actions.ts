import { must } from '../basics/errors.js';
import { appendMessages, type Prepared, type Tx } from '../core/index.js';
import type { PreparedPublication } from '../topics/prepare-publication.js';
import { storePublications } from '../topics/publish.js';
import { ensureTopic } from '../topics/topics.js';
import { type PreparedRun, storeRuns } from '../workflows/start.js';
import type { Definition } from './definition.js';
import type { ScheduleView } from './types.js';

export type Action = { send: Prepared } | { publish: PreparedPublication } | { run: PreparedRun };

/** Returns the ids of what they made. */
export async function carryOut(tx: Tx, actions: readonly Action[]): Promise<string[]> {
  const sends = actions.flatMap((action) => ('send' in action ? action.send : []));
  const runs = actions.flatMap((action) => ('run' in action ? action.run : []));
  const publications = actions.flatMap((action) => ('publish' in action ? action.publish : []));
  for (const topic of [...new Set(publications.map(({ topic }) => topic))].sort())
    await ensureTopic(tx, topic);
  const sent = await appendMessages(tx.db, sends);
  const started = runs.length > 0 ? await storeRuns(tx, runs) : [];
  const published = publications.length > 0 ? await storePublications(tx, publications) : [];
  return actions.map((action) =>
    must('send' in action ? sent.shift() : 'run' in action ? started.shift() : published.shift()?.id),
  );
}

export function describeAction({ send, publish, run }: Definition): ScheduleView['action'] {
  if (send) return { kind: 'send', target: send.provider };
  return publish ? { kind: 'publish', target: publish.topic } : { kind: 'run', target: must(run).workflow };
}
