import { must } from '../basics/errors.js';
import { within } from '../basics/validate.js';
import type { Core } from '../dispatch/core.js';
import type { Tx } from '../dispatch/operation.js';
import { DIRECT, joinTags, tag } from '../dispatch/tags.js';
import { appendParcels } from '../messages/append.js';
import { Packing } from '../messages/parcels.js';
import { type Prepared, prepare } from '../messages/prepare.js';
import { preparePublication } from '../topics/prepare-publication.js';
import { type PreparedPublication, storePublications } from '../topics/publish.js';
import { ensureTopic } from '../topics/topics.js';
import type { Topics } from '../topics/types.js';
import { type PreparedRun, prepareRun, storeRuns } from '../workflows/start.js';
import type { Workflows } from '../workflows/types.js';
import type { Definition } from './definition.js';
import type { ScheduleView } from './types.js';

export type Action = { send: Prepared } | { publish: PreparedPublication } | { run: PreparedRun };

export interface ActionContext {
  core: Core;
  topics: Topics;
  workflows: Workflows;
}

/** Checks a schedule's action as if it were being called by hand, and tags what it makes for holds to match. */
export async function prepareAction(
  { core, topics, workflows }: ActionContext,
  name: string,
  definition: Definition,
): Promise<Action> {
  const { lane, send, publish, run } = definition;
  const source = tag('schedule', name);
  if (send) {
    const { provider, ...message } = send;
    await core.discover(provider);
    const origin = { source: joinTags(DIRECT, source) };
    return within(`schedules.${name}.send`, () => ({
      send: prepare(core, core.provider(provider), { ...message, lane }, origin),
    }));
  }
  if (run) {
    const { workflow, input, ...options } = run;
    return within(`schedules.${name}.run`, () => ({
      run: { ...prepareRun(core, workflows, workflow, input, { ...options, lane }), source },
    }));
  }
  const { topic, ...publication } = must(publish);
  return within(`schedules.${name}.publish`, () => ({
    publish: { ...preparePublication(core, topics, topic, { ...publication, lane }), source },
  }));
}

/** Returns the id of what it made. */
export async function carryOut(tx: Tx, action: Action): Promise<string> {
  if ('send' in action) {
    const packing = new Packing([action.send]);
    return must(packing.ids(await appendParcels(tx.db, packing.parcels))[0]);
  }
  if ('run' in action) return must((await storeRuns(tx, [action.run]))[0]);
  await ensureTopic(tx, action.publish.topic);
  return must((await storePublications(tx, [action.publish]))[0]);
}

export function describeAction({ send, publish, run }: Definition): ScheduleView['action'] {
  if (send) return { kind: 'send', target: send.provider };
  return publish ? { kind: 'publish', target: publish.topic } : { kind: 'run', target: must(run).workflow };
}
