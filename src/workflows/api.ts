import { z } from 'zod';
import { resolveProvider } from '../adapters/resolve.js';
import { sleep } from '../basics/clock.js';
import { GatunError, invalid, must, notFound } from '../basics/errors.js';
import { type ParsedId, parseId } from '../basics/ids.js';
import { unlessSealed } from '../basics/keyring.js';
import { SECOND } from '../basics/time.js';
import { fields, nameSchema, pageFields, refuseOptions, validate } from '../basics/validate.js';
import { KeyedCommit } from '../messages/keyed-commit.js';
import { checkWriteOptions, groupSchema, keySchema, refuseClient } from '../messages/schemas.js';
import type { WriteOptions } from '../messages/types.js';
import { OutcomeWatch } from '../runtime/outcome-watch.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Status } from '../status/types.js';
import type { Topics } from '../topics/types.js';
import { completeCallback, getCallback, noSuchCallback } from './callbacks.js';
import { cancelRun } from './cancel.js';
import { runFailed } from './failures.js';
import { prepareRun } from './prepare-run.js';
import { prepareSignal } from './prepare-signal.js';
import { findResting, getRun, listRuns, type RunEnd, readEnds } from './read.js';
import { declareWorkflows } from './register.js';
import { retryRun } from './retry.js';
import { type PreparedSignal, SIGNAL_RELAY, sendSignals } from './signals.js';
import { type PreparedRun, startRuns } from './start.js';
import { readWorkflowStatus } from './status.js';
import { RUN_STATES, type RunHandle, type Workflows, type WorkflowsApi } from './types.js';
import { decodeValue, encodeValue } from './values.js';
import { wakerOf } from './wake.js';
import { Runner } from './worker/runner.js';
import { signalRelay } from './worker/signal-relay.js';
import { checkWorkflow } from './workflow.js';

/** Starts or signals that share a commit stop being gathered at either size. */
const COMMIT_RUNS = 1000;
const COMMIT_BYTES = 8 * 2 ** 20;

const NOTHING_WOULD_CHANGE =
  'Nothing would change: no failed step ended the run, and its code fails again on the same results. Fix the code, ' +
  'or retry with from, naming the step whose result was wrong.';

const MANY_AWAITED = 100;
const PAUSE_PER_RUN = 0.5;

const CALLBACK_ID = /^cbk_[\w-]{32}$/;
const retrySchema = fields({
  from: z.union([keySchema, z.int().min(1)], "give a step's name or number").optional(),
});
const singletonSchema = fields({ workflow: nameSchema, singletonKey: keySchema });
const resultSchema = fields({ signal: z.instanceof(AbortSignal).optional() });
const stateSchema = z.enum(RUN_STATES, `use ${RUN_STATES.join(', ')}`);
const querySchema = fields({
  ...pageFields,
  workflow: nameSchema.optional(),
  group: groupSchema.optional(),
  state: z.preprocess((given) => [given].flat(), z.array(stateSchema)).optional(),
});

export async function workflowsFeature(
  runtime: Runtime,
  workflows: Workflows,
  topics: Topics,
): Promise<{
  api: WorkflowsApi<Workflows>;
  status(): Promise<Status['workflows']>;
  giveUpWaiting(): void;
  close(): Promise<void>;
}> {
  const ends = new OutcomeWatch<RunEnd>(runtime, async (ids) => {
    // Looking at thousands of runs each time that one ends would take the store from the runs themselves.
    if (ids.length >= MANY_AWAITED && !runtime.clock.simulation)
      await sleep(runtime.clock, Math.min(SECOND, ids.length * PAUSE_PER_RUN));
    return runtime.run(readEnds, ids);
  });
  const runner = new Runner({ runtime, workflows, topics }, (id, end) => ends.settle(id, end));
  for (const [name, workflow] of Object.entries(workflows)) {
    const provider = runner.providerFor(name, checkWorkflow(name, workflow));
    runtime.providers.set(wakerOf(name), resolveProvider(wakerOf(name), provider));
  }
  const names = Object.keys(workflows);
  if (names.length > 0) {
    runtime.providers.set(SIGNAL_RELAY, resolveProvider(SIGNAL_RELAY, signalRelay(runtime)));
    await runtime.run(declareWorkflows, names);
  }
  // An error's text may hold the run's data, so it stays out of the log.
  const log = (text: string) => (event: { id: string; workflow: string }) =>
    runtime.logger.warn({ run: event.id, workflow: event.workflow }, text);
  runtime.on('runFailed', log('A run failed.'));
  runtime.on('runParked', log('A run is parked, because its code no longer does what it recorded.'));

  const starting = new KeyedCommit<PreparedRun, string>(runtime.clock, (runs, options) =>
    runtime.run(startRuns, runs, options),
  );

  const signalling = new KeyedCommit<PreparedSignal, undefined>(runtime.clock, (signals, options) =>
    runtime.run(sendSignals, signals, options),
  );

  const run = (id: string): RunHandle => ({
    id,
    async result(options = {}) {
      const { signal } = validate(resultSchema, options);
      runtime.assertOpen();
      runId(id);
      const end = await ends.wait(id, signal);
      if (!end) throw notFound('run', id);
      if (end.state !== 'completed') throw runFailed(id, end.outcome);
      return decodeValue(runtime.keyring.open(end.outcome));
    },
  });

  const api: WorkflowsApi<Workflows> = {
    run(id, ...extra) {
      refuseOptions(extra);
      return run(id);
    },

    async startRun(name, input, given = {}) {
      const { transaction, options } = splitOptions(given);
      const prepared = prepareRun(runtime, workflows, name, input, options);
      if (transaction) return run(must((await runtime.run(startRuns, [prepared], { transaction }))[0]));
      return run(await starting.add(prepared, weightOf(prepared.input)));
    },

    async getRun(text) {
      const id = parseId('run', text);
      const found = id && (await runtime.run(getRun, id));
      if (!found) return undefined;
      const values = unlessSealed(() =>
        [found.input, found.output].map((text) => runtime.keyring.open(text)),
      );
      const [input, output] = values?.map(decodeValue) ?? [];
      return {
        ...found.summary,
        ...(found.waitingFor && { waitingFor: found.waitingFor }),
        ...(!values && { sealed: true }),
        ...(input !== undefined && { input }),
        ...(output !== undefined && { output }),
        steps: found.steps,
      };
    },

    async listRuns(query = {}) {
      const { state: states, ...rest } = validate(querySchema, query);
      return runtime.run(listRuns, { ...rest, states });
    },

    async cancelRun(given) {
      const which = typeof given === 'object' ? validate(singletonSchema, given) : runId(given);
      return { cancelled: await runtime.run(cancelRun, which) };
    },

    async retryRun(id, options = {}) {
      const asked = { id: runId(id), from: validate(retrySchema, options).from };
      for (let anyway = false; ; anyway = true) {
        const answer = await runtime.run(retryRun, { ...asked, anyway });
        if (!('unchanged' in answer)) return answer;
        if (!(await runner.wouldFailAgain(answer.unchanged))) continue;
        if (answer.caught) throw new GatunError('conflict', `Nothing would change. ${answer.caught}`);
        return { retried: false, reason: NOTHING_WOULD_CHANGE };
      }
    },

    async signal(key, value, given = {}) {
      const { transaction, options } = splitOptions(given);
      const prepared = prepareSignal(runtime, key, value, options);
      if (transaction) await runtime.run(sendSignals, [prepared], { transaction });
      else await signalling.add(prepared, weightOf(prepared.value));
    },

    async getCallback(id) {
      return CALLBACK_ID.test(id) ? runtime.run(getCallback, id) : undefined;
    },

    async completeCallback(id, value) {
      if (!CALLBACK_ID.test(id)) throw noSuchCallback();
      await runtime.run(completeCallback, {
        id,
        value: encodeValue(value, 'value', runtime.maxPayloadBytes),
      });
    },
  };

  return {
    api,
    status: () => runtime.run(readWorkflowStatus, names),
    giveUpWaiting: () => ends.giveUpOn((ids) => runtime.run(findResting, ids)),
    async close() {
      await starting.close();
      await signalling.close();
      await ends.close();
      runner.close();
    },
  };
}

function splitOptions(given: WriteOptions) {
  if (typeof refuseClient(given) !== 'object' || given === null) throw invalid('options', 'give an object');
  const { transaction, ...options } = given;
  return { ...checkWriteOptions({ transaction }), options };
}

function weightOf(value: string): number {
  return Math.max(1 / COMMIT_RUNS, value.length / COMMIT_BYTES);
}

function runId(text: string): ParsedId {
  const id = parseId('run', text);
  if (!id) throw notFound('run', text);
  return id;
}
