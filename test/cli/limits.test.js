import { expect, test } from 'vitest';
import { project } from './project.js';

test('an operator changes limits, suppresses an address and sends a provider on to its fallback', async () => {
  const { gatun, refused, write } = project();
  write(
    'gatun.config.yaml',
    `database: gatun.db
providers:
  llm:
    type: http
    baseUrl: http://127.0.0.1:9
    limit: [9000 tokens/min, { max: 500, per: month, timezone: Asia/Tokyo }]
`,
  );
  expect(await gatun('limit llm')).toMatch(/500\/month Asia\/Tokyo.*9000 tokens\/min/);
  const [limit, , , hold, sent, refusal] = await Promise.all([
    gatun('limit llm 5/s --json', { more: ['100 tokens/s'] }),
    gatun('group llm acme --limit 2/s'),
    gatun('suppress --provider llm --to /gone'),
    gatun('pause --provider llm --fallback --json'),
    gatun('send llm --to /a --cost tokens=20'),
    refused('send llm --to /a --cost rows=1'),
  ]);
  expect(limit).toMatchObject({
    limits: [{ limit: '5/s' }, { limit: '100 tokens/s' }],
    configuredLimits: ['500/month Asia/Tokyo', '9000 tokens/min'],
  });
  await gatun('group llm acme --concurrency 3');
  expect(hold.fallback).toBe(true);
  expect(refusal).toContain('"rows"; use tokens');
  expect(
    await Promise.all([
      gatun('limit llm --reset'),
      gatun('group llm acme --json'),
      gatun('suppressions'),
      gatun(`why ${sent} --json`),
    ]),
  ).toMatchObject([
    expect.not.stringContaining('5/s'),
    { settings: { limit: ['2/s'], concurrency: 3 } },
    expect.stringContaining('/gone'),
    { units: { tokens: 20 } },
  ]);
});
