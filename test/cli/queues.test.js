import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sqlite } from '../support/stores.js';
import { project } from './project.js';

test('queues redrive moves dead letters back, and says how to move the rest', async () => {
  const { folder, gatun: cli } = project({ providers: {} });
  const gatun = await sqlite.open({ database: join(folder, 'gatun.db') });
  const take = async (name) => (await gatun.receive(name, { max: 10 })).map(({ payload }) => payload);
  for (const name of ['stuck', 'other']) await gatun.putQueue(name);
  await gatun.putQueue('jobs', { visibility: 0, maxReceives: 1, deadLetter: 'stuck' });
  await gatun.send('jobs', { payload: 'failed' });
  await gatun.send('stuck', { payload: 'direct' });
  expect([await take('jobs'), await take('jobs')]).toEqual([['failed'], []]);

  expect(await cli('queues redrive stuck')).toMatch(/^Moved 1 message\.\nLeft 1 message .* --to\.$/);
  expect(await cli('queues redrive stuck --to other --json')).toEqual({ moved: 1, left: 0 });
  expect([await take('jobs'), await take('other')]).toEqual([['failed'], ['direct']]);
});
