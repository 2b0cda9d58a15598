import { createGatun, Gone, handler, Rejected, Throttled, workflow } from '../../dist/index.js';
import { drain } from '../../dist/testing/index.js';
import { inParallel, payload, sleep } from '../tools.js';

/** A prime, so that no tenant gets only the dead addresses, which the guard would hold. */
const TENANTS = 997;
const quiet = { info() {}, warn() {}, error: console.error };

function failSome({ to }) {
  if (to.endsWith('13')) throw new Gone('The address is not in service.');
}

/**
 * Stores 1,000,000 messages in the shapes that a real history has. Messages sent together share a row,
 * so a fifth go to tenants in turn, which gives each a row of its own.
 */
export async function openHistory(database, { size, run }) {
  const gatun = await createGatun({
    database,
    logger: quiet,
    providers: {
      sms: handler(failSome),
      push: handler(() => {}),
      hooks: handler(failSome),
      mail: handler(() => {}),
      work: handler(run),
    },
    schedules: { yearly: { cron: '0 0 1 1 *', lane: 'bulk', publish: { topic: 'everyone' } } },
    workflows: { sync: workflow((ctx) => ctx.step('only', () => 1)) },
  });

  async function send(provider, count, fields) {
    let ids;
    for (let first = 0; first < count; first += 5000) {
      const messages = Array.from({ length: Math.min(5000, count - first) }, (_, index) => ({
        to: `${provider}-${first + index}`,
        payload: payload(),
        ...fields?.(first + index),
      }));
      ({ ids } = await gatun.sendMany(provider, messages));
    }
    return ids.at(-1);
  }

  await gatun.startWorker();
  await gatun.pause({ provider: 'mail' });
  const oldestId = await send('sms', 1);
  const subscribers = Array.from({ length: size.count(3000) }, (_, index) => ({ to: `device-${index}` }));
  await gatun.importSubscribers('everyone', { provider: 'push' }, subscribers);
  const publications = [];
  while (publications.length < 100)
    publications.push(await gatun.publish('everyone', { payload: payload() }));
  await send('sms', size.count(400_000));
  await send('hooks', size.count(200_000), (index) => ({ group: `tenant-${index % TENANTS}` }));
  const waitingId = await send('mail', size.count(100_000), () => ({ lane: 'bulk' }));

  let runId;
  await inParallel(size.count(1000), async () => {
    const started = await gatun.startRun('sync');
    runId = started.id;
    await started.result();
  });
  await drain(gatun, { providers: ['sms', 'push', 'hooks'], within: '10m' });
  const { id: subscriptionId } = await gatun.getSubscription({
    topic: 'everyone',
    provider: 'push',
    to: 'device-0',
  });
  return {
    gatun,
    subscriptionId,
    oldestId,
    waitingId,
    runId,
    publicationId: publications[0].id,
    address: 'sms-0',
  };
}

/** Gives each of 100,000 groups a failure and a backlog. One in twenty is throttled, and the first has flooded. */
export async function openTenants(database, { size }) {
  const count = size.count(100_000);
  function refuse({ payload }) {
    throw payload === 'rest' ? new Throttled('Slow down.', { retryAfter: '1h' }) : new Rejected('No.');
  }
  const hooks = handler(refuse, { isolated: true, guard: false });
  const gatun = await createGatun({ database, logger: quiet, providers: { hooks } });
  await gatun.startWorker();
  const send = (length, fields) =>
    gatun.sendMany(
      'hooks',
      Array.from({ length }, (_, index) => ({ group: `tenant-${index}`, ...fields(index) })),
    );
  const sendAt = Date.now() + 86_400_000;
  await send(count, (index) => ({ sendAt: sendAt + index }));
  await send(count / 5, (index) => ({ group: 'tenant-0', sendAt: sendAt + index }));
  await send(count, () => ({}));
  const until = async (isReached) => {
    while (!isReached((await gatun.status()).providers.hooks)) await sleep(200);
  };
  await until(({ counts }) => counts.failed >= count);
  await send(count / 20, () => ({ payload: 'rest' }));
  await until(({ verdicts }) => verdicts.throttled >= count / 20);
  return gatun;
}
