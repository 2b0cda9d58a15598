import { must } from '../basics/errors.js';
import { within } from '../basics/validate.js';
import type { Core } from '../dispatch/core.js';
import { DIRECT, joinTags, tag } from '../dispatch/tags.js';
import { prepare } from '../messages/prepare.js';
import { preparePublication } from '../topics/prepare-publication.js';
import type { Topics } from '../topics/types.js';
import { prepareRun } from '../workflows/prepare-run.js';
import type { Workflows } from '../workflows/types.js';
import type { Action } from './actions.js';
import type { Definition } from './definition.js';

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
