const { createGatun, GatunError, handler, Retry } = require('gatun');
const { drain, virtualClock } = require('gatun/testing');
const { useEverything } = require('./everything');

test('every entry point works', useEverything, 60_000);

test('an hour passes on the virtual clock, and a fault of the store is a GatunError', async () => {
  const { database, schema } = JSON.parse(process.env.SETTINGS);
  const api = handler(({ attempt }) => {
    if (attempt === 1) throw new Retry('Later', { retryAfter: '1h' });
  });
  const gatun = await createGatun({
    database,
    schema: `${schema}_clock`,
    clock: virtualClock(),
    providers: { api },
  });
  await gatun.startWorker();
  // Node's own functions make objects whose prototypes are not those of Jest's sandbox.
  const { id } = await gatun.send('api', structuredClone({ payload: { n: [1] }, idempotencyKey: 'a' }));
  await drain(gatun);

  expect(await gatun.get(id)).toMatchObject({
    state: 'sent',
    attempts: [{ verdict: 'retry' }, { verdict: 'sent' }],
  });
  expect((await gatun.get(id)).attempts.map(({ verdict }) => verdict)).toStrictEqual(['retry', 'sent']);
  await expect(gatun.send('api', { payload: 2, idempotencyKey: 'a' })).rejects.toThrow(GatunError);
  await gatun.close();
}, 60_000);
