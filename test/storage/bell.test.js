import { statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Bell, watchBell } from '../../dist/store/sqlite/bell.js';
import { EVERYTHING } from '../../dist/store/store.js';
import { startChild } from '../support/child.js';
import { range } from '../support/stage.js';
import { temporaryFolder } from '../support/stores.js';

/** Listens as `own` to a bell that has rung before. */
function listen() {
  const path = join(temporaryFolder(), 'gatun.db');
  writeFileSync(path, '');
  function ring(sender, ...topics) {
    const bell = new Bell(path, sender);
    bell.ring(topics);
    bell.close();
  }
  ring('earlier', 'old');
  const heard = [];
  const watcher = watchBell(path, 'own', (topic) => heard.push(topic));
  onTestFinished(() => watcher.close());
  return { path, ring, heard };
}

test('every ring is heard when two processes ring at once', async () => {
  const { path, heard } = listen();
  const ringers = await Promise.all(
    ['a', 'b'].map(() => startChild(new URL('ringer.js', import.meta.url), path)),
  );
  onTestFinished(() => Promise.all(ringers.map((ringer) => ringer.kill())));
  const topics = ['a', 'b'].map((name) => range(800).map((n) => name + n));
  await Promise.all(ringers.map((ringer, index) => ringer.call('ring', topics[index])));
  await expect.poll(() => heard.toSorted()).toEqual(topics.flat().sort());
});

test("a process hears others' rings on either side of its own, and not its own", async () => {
  const { ring, heard } = listen();
  ring('first', 'é');
  ring('own', 'mine');
  await expect.poll(() => heard).toEqual(['é']);
  ring('second', 'sms', 'push');
  await expect.poll(() => heard).toEqual(['é', 'sms', 'push']);
});

test('a ring through a link to the database is heard', async () => {
  const { path, heard } = listen();
  const link = join(temporaryFolder(), 'link.db');
  symlinkSync(path, link);
  const bell = new Bell(link, 'other');
  bell.ring(['sms']);
  bell.close();
  await expect.poll(() => heard).toEqual(['sms']);
});

test('the file stays small, and a process that it was emptied under looks at everything', async () => {
  const { path, ring, heard } = listen();
  for (const n of range(100)) ring(`sender${n}`, 'x'.repeat(1000));
  ring('last', 'sms');
  expect(statSync(`${path}-bell`).size).toBeLessThan(34_000);
  await expect.poll(() => heard).toEqual(expect.arrayContaining([EVERYTHING, 'sms']));
  heard.length = 0;
  ring('later', 'push');
  await expect.poll(() => heard).toEqual(['push']);
});
