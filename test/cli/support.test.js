import { expect, test } from 'vitest';
import { project } from './project.js';

test('an operator asks how an address, a tenant, an endpoint and the queues stand', async () => {
  const { gatun, write } = project();
  write('gatun.config.yaml', 'database: gatun.db\nproviders:\n  jobs: { type: queue }\n');
  const { id } = await gatun('subscribe news --provider jobs --to ada --group acme --json');
  await gatun('publish news');
  expect(
    await Promise.all(
      ['address ada', 'groups jobs', `endpoint ${id}`, 'queues status'].map((line) => gatun(line)),
    ),
  ).toEqual([
    expect.stringMatching(/not suppressed.*Waiting for a consumer.*news +jobs +active/s),
    expect.stringMatching(/acme +1 +0/),
    expect.stringMatching(/^active.*waiting +1.*msg_/s),
    expect.stringMatching(/jobs +1 +0 +0 +.* ago/),
  ]);
});
