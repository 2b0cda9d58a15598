import { http, queue, workflow } from 'gatun';
import { startAwsEndpoint } from 'gatun/aws';
import { createApp, startServer } from 'gatun/server';
import { expect, test } from 'vitest';
import { KEYS, serve } from '../server/serve.js';
import { quietLogger, sqlite } from '../support/stores.js';

const typo = { typo: 1 };
const providers = { jobs: queue(), api: http({ baseUrl: 'https://api.example.com' }) };
const idle = workflow(async () => {});

/** Lists the attempts that were not refused for their `typo`. */
async function unrefused(attempts) {
  const taken = [];
  for (const attempt of attempts) {
    try {
      await attempt();
      taken.push(String(attempt));
    } catch (error) {
      if (error.code !== 'invalid' || !error.field?.endsWith('typo')) taken.push(`${attempt}: ${error}`);
    }
  }
  return taken;
}

test("every method of a workflow's context refuses an unknown option, and records nothing", async () => {
  const misuse = workflow(async (ctx) =>
    unrefused([
      () => ctx.step('save', () => {}, typo),
      () => ctx.send('jobs', {}, typo),
      () => ctx.send('jobs', typo),
      () => ctx.call('jobs', {}, typo),
      () => ctx.publish('news', {}, typo),
      () => ctx.fetch('api', typo),
      () => ctx.fetch('api')('/', {}, typo),
      () => ctx.sleep(1, typo),
      () => ctx.sleepUntil(new Date(0), typo),
      () => ctx.now(typo),
      () => ctx.random(typo),
      () => ctx.uuid(typo),
      () => ctx.run('idle', 1, typo),
      () => ctx.run('idle', 1, {}, typo),
      () => ctx.startRun('idle', 1, typo),
      () => ctx.callback(typo),
    ]),
  );
  const mapping = workflow(async (ctx) => {
    await Promise.all([1, 2].map(ctx.sleep));
    return [{ id: 1 }, { id: 2 }].map(ctx.uuid);
  });
  const gatun = await sqlite.open({ providers, topics: { news: {} }, workflows: { misuse, mapping, idle } });
  await gatun.startWorker();
  const run = await gatun.startRun('misuse');
  expect(await run.result()).toEqual([]);
  expect((await gatun.getRun(run.id)).steps).toEqual([]);
  expect(await (await gatun.startRun('mapping')).result()).toHaveLength(2);
});

test('so do the methods for runs and queues, and the servers', async () => {
  const gatun = await sqlite.open({ providers, workflows: { idle } });
  const run = await gatun.startRun('idle');
  await gatun.putQueue('stored');
  await gatun.send('jobs', {});
  const server = { keys: KEYS, logger: quietLogger };
  const aws = { port: 0, credentials: [{ accessKeyId: 'a', secretAccessKey: 'b' }] };
  expect(
    await unrefused([
      () => workflow(idle.run, {}, typo),
      () => sqlite.open({ workflows: { bad: workflow(idle.run, typo) } }),
      () => gatun.startRun('idle', 1, typo),
      () => gatun.run(run.id, typo),
      () => run.result(typo),
      () => gatun.getRun(run.id, typo),
      () => gatun.listRuns(typo),
      () => gatun.cancelRun(run.id, typo),
      () => gatun.retryRun(run.id, typo),
      () => gatun.getCallback('id', typo),
      () => gatun.completeCallback('id', 1, typo),
      () => gatun.receive('jobs', typo),
      () => gatun.ack('jobs', [], typo),
      () => gatun.extend('jobs', [], 0, typo),
      () => gatun.consume('jobs', () => {}, typo),
      () => gatun.consume('stored', () => {}).stop(typo),
      () => gatun.countQueue('jobs', typo),
      () => gatun.purgeQueue('jobs', typo),
      () => gatun.putQueue('stored', typo),
      () => gatun.putQueue('stored', {}, {}, typo),
      () => gatun.getQueue('stored', typo),
      () => gatun.listQueues(typo),
      () => gatun.deleteQueue('stored', typo),
      () => createApp(gatun, { ...server, ...typo }),
      () => createApp(gatun, { keys: [{ ...KEYS[0], only: typo }] }),
      () => startServer(gatun, { ...server, port: 0, ...typo }),
      () => startAwsEndpoint(gatun, aws, typo),
    ]),
  ).toEqual([]);
  expect(() => createApp(gatun, { ...server, port: 80 })).toThrow('server.port: unknown field');
  expect((await gatun.countQueue('jobs')).ready).toBe(1);
});

test('every operation refuses an unknown query parameter or field, and a parameter given twice', async () => {
  const { request, document } = await serve(await sqlite.open({ providers }));
  const fieldOf = async (line, body) => (await (await request(line, { body })).json()).field;
  for (const [path, operations] of Object.entries(document.paths)) {
    for (const [method, { parameters = [], requestBody, security }] of Object.entries(operations)) {
      if (security.length === 0) continue;
      const line = `${method.toUpperCase()} ${path.replace(/{\w+}/g, 'jobs')}`;
      const required = parameters.filter((each) => each.required && each.in === 'query');
      const needed = required.map(({ name }) => `&${name}=jobs`).join('');
      expect(await fieldOf(`${line}?typo=1${needed}`), line).toBe('typo');
      if (method !== 'get' && !requestBody) expect(await fieldOf(line, '{"typo":1}'), line).toBe('typo');
    }
  }
  expect(await fieldOf('GET /v1/messages?provider=jobs&provider=api')).toBe('provider');
});
