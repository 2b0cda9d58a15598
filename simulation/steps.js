// What each kind of step in a world does to Gatun, and what it adds to the log.
import { isDeepStrictEqual } from 'node:util';
import { toGroupSettings } from './providers.js';
import { listAll, readOutlook, readViews } from './read.js';

const VIEWS_PER_LOOK = 8;

function sendAll({ gatun, origin }, { provider, messages }) {
  const inputs = messages.map(({ name, keyed, sendAt, ...fields }) => ({
    ...fields,
    to: name,
    payload: { name },
    sendAt: sendAt === undefined ? undefined : origin + sendAt,
    idempotencyKey: keyed ? name : undefined,
  }));
  return inputs.length === 1
    ? gatun.send(provider, inputs[0]).then(({ id }) => [id])
    : gatun.sendMany(provider, inputs).then(({ ids }) => ids);
}

function withIds({ ids }, scope) {
  return scope.publication ? { ...scope, publication: ids.get(scope.publication) } : scope;
}

function noteCancel({ log, now }, fields) {
  const matches = (message) => Object.entries(fields).every(([field, value]) => message[field] === value);
  log.cancels.push({ at: now(), names: log.messages.filter(matches).map(({ name }) => name) });
}

const openHold = ({ holds }, scope) =>
  holds.find((hold) => hold.until === undefined && isDeepStrictEqual(hold.scope, scope));

export const STEPS = {
  async send(stage, step) {
    const { at, provider } = step;
    const ids = await sendAll(stage, step);
    for (const [index, { name, lane, group, cost, sendAt: dueAt = at, ttl }] of step.messages.entries()) {
      const expiresAt = ttl && dueAt + ttl;
      const id = ids[index];
      stage.ids.set(name, id);
      stage.log.messages.push({ name, id, provider, lane, group, cost, acceptedAt: at, dueAt, expiresAt });
    }
  },

  async sendAgain(stage, step) {
    const ids = await sendAll(stage, step);
    stage.log.repeats.push(...step.messages.map(({ name }, index) => ({ name, id: ids[index] })));
  },

  async publish({ gatun, ids, log, subscribers }, { at, name, topic, lane, group, ttl }) {
    const { id } = await gatun.publish(topic, { payload: { publication: name }, lane, group, ttl });
    ids.set(name, id);
    const shared = { topic, publication: name, lane, cost: 1, acceptedAt: at, dueAt: at };
    for (const subscriber of subscribers.get(topic)) {
      log.messages.push({
        ...shared,
        ...subscriber,
        name: `${name}.${subscriber.to}`,
        group: subscriber.group ?? group,
        expiresAt: ttl && at + ttl,
      });
    }
  },

  async run({ gatun, ids, log }, step) {
    const { id } = await gatun.startRun(step.workflow, step, { lane: step.lane, group: step.group });
    ids.set(step.name, id);
    log.runs.push({ name: step.name, cancelled: false });
  },

  async pause(stage, { at, scope }) {
    await stage.gatun.pause(withIds(stage, scope));
    if (!openHold(stage.log, scope)) stage.log.holds.push({ scope, from: at });
  },

  async resume(stage, { at, scope }) {
    await stage.gatun.resume(withIds(stage, scope));
    const hold = openHold(stage.log, scope);
    if (hold) hold.until = at;
  },

  async cancel(stage, { message }) {
    const { cancelled } = await stage.gatun.cancel(stage.ids.get(message));
    if (cancelled > 0) noteCancel(stage, { name: message });
  },

  async cancelMatching(stage, { filter }) {
    // Noted first, because a run whose call is cancelled goes on to make others.
    noteCancel(stage, filter);
    await stage.gatun.cancel(filter);
  },

  async cancelPublication(stage, { publication }) {
    await stage.gatun.cancelPublication(stage.ids.get(publication));
    noteCancel(stage, { publication });
  },

  async cancelRun(stage, { run }) {
    const { cancelled } = await stage.gatun.cancelRun(stage.ids.get(run));
    if (!cancelled) return;
    stage.log.runs.find(({ name }) => name === run).cancelled = true;
    noteCancel(stage, { run });
  },

  async setGroup({ gatun, log }, { at, provider, group, rules }) {
    await gatun.setGroup(provider, group, toGroupSettings(rules));
    log.overrides.push({ at, provider, group, rules });
  },

  restart: (stage, { process }) => stage.restart(process),

  work: (stage, { process }) => stage.startWorkers(process),

  async look(stage, { at, isSteady }) {
    const { gatun, log } = stage;
    const waiting = await listAll(gatun, { state: 'waiting' });
    const stride = Math.ceil(waiting.length / VIEWS_PER_LOOK);
    const ids = waiting.filter((_, index) => index % stride === 0).map(({ id }) => id);
    const [outlook, views] = await Promise.all([readOutlook(stage), readViews(stage, ids)]);
    log.looks.push({ at, isSteady, accepted: log.messages.length, ...outlook, views });
  },
};
