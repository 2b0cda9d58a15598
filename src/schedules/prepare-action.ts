import { must } from '../basics/errors.js';
import { within } from '../basics/validate.js';
import { prepare } from '../messages/prepare.js';
import type { Runtime } from '../runtime/runtime.js';
import { preparePublication } from '../topics/prepare-publication.js';
import type { Topics } from '../topics/types.js';
import { prepareRun } from '../workflows/prepare-run.js';
import type { Workflows } from '../workflows/types.js';
import type { Action } from './actions.js';
import type { Definition } from './definition.js';

export interface ActionContext {
  runtime: Runtime;
  topics: Topics;
  workflows: Workflows;
  /** Holds the schedules, if this process is to. */
  disarm(): Promise<void>;
}

/** Checks a schedule's action as if it were being called by hand, and marks what it makes for holds to match. */
export async function prepareAction(
  { runtime, topics, workflows }: ActionContext,
  name: string,
  definition: Definition,
  prefix = `schedules.${name}.`,
): Promise<Action> {
  const { lane, send, publish, run } = definition;
  const source = { schedule: name };
  if (send) {
    const { provider, ...message } = send;
    await runtime.discover(provider);
    const origin = { source };
    return within(`${prefix}send`, () => ({
      send: prepare(runtime, runtime.provider(provider), { ...message, lane }, origin),
    }));
  }
  if (run) {
    const { workflow, input, ...options } = run;
    return within(`${prefix}run`, () => ({
      run: { ...prepareRun(runtime, workflows, workflow, input, { ...options, lane }), schedule: name },
    }));
  }
  const { topic, ...publication } = must(publish);
  return within(`${prefix}publish`, () => ({
    publish: { ...preparePublication(runtime, topics, topic, { ...publication, lane }), source },
  }));
}
