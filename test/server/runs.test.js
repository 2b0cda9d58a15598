import { handler, workflow } from 'gatun';
import { expect, test } from 'vitest';
import { onEachStore, sqlite } from '../support/stores.js';
import { serve } from './serve.js';

onEachStore((store) => {
  test('a run is started, called back and awaited', async () => {
    let callbackId;
    const approve = workflow(async (ctx, order) => {
      const approval = ctx.callback();
      await ctx.call('ask', { payload: approval.id });
      return new Map([[order, await approval.result()]]);
    });
    const ask = handler(({ payload }) => {
      callbackId = payload;
    });
    const gatun = await store.open({ providers: { ask }, workflows: { approve } });
    const { api } = await serve(gatun);
    await gatun.startWorker();
    const start = () => api('POST /v1/runs', { workflow: 'approve', input: 'order 7', singletonKey: '7' });
    const { id } = (await start()).body;
    expect(await start()).toEqual({ status: 202, body: { id } });
    await expect.poll(() => callbackId, { timeout: 20_000 }).toBeDefined();
    expect((await api(`GET /v1/runs/${id}/result?wait=20ms`)).status).toBe(504);

    expect((await api(`POST /v1/callbacks/${callbackId}`, 'yes')).status).toBe(204);
    expect((await api(`POST /v1/callbacks/${callbackId}`, 'no')).status).toBe(409);
    expect((await api('POST /v1/callbacks/guess', 'no')).status).toBe(404);
    expect((await api(`GET /v1/runs/${id}/result`)).body).toEqual({ output: [['order 7', 'yes']] });
    const { body } = await api(`GET /v1/runs/${id}`, undefined, { as: 'read' });
    expect(body.steps.map(({ kind }) => kind)).toEqual(['callback', 'call']);
    expect(JSON.stringify(body)).not.toMatch(new RegExp(`order 7|${callbackId}`));
    expect((await api(`GET /v1/runs/${id}?payload=true`)).body.input).toBe('order 7');
    expect((await api('GET /v1/runs?state=completed')).body.items).toMatchObject([{ id }]);
  });
});

test('a failed run is retried and cancelled, and a schedule is listed', async () => {
  const gatun = await sqlite.open({
    workflows: { broken: workflow(() => Promise.reject(new Error('Out of paper'))) },
    schedules: { nightly: { cron: '0 3 1 1 *', lane: 'bulk', publish: { topic: 'news', payload: 1 } } },
  });
  const { api } = await serve(gatun);
  const worker = await gatun.startWorker();
  expect((await api('POST /v1/runs', { workflow: 'brokn' })).body.field).toBe('workflow');
  const { id } = (await api('POST /v1/runs', { workflow: 'broken' })).body;
  expect((await api(`GET /v1/runs/${id}/result`)).body).toMatchObject({ status: 424, code: 'run_failed' });
  await worker.stop();
  expect((await api(`POST /v1/runs/${id}/retry`, { force: true })).body).toEqual({ retried: true });
  expect((await api(`POST /v1/runs/${id}/cancel`)).body).toEqual({ cancelled: true });
  expect((await api('GET /v1/schedules')).body.items).toMatchObject([
    { name: 'nightly', action: { kind: 'publish', target: 'news' }, held: false },
  ]);
});
