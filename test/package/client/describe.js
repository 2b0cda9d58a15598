import { writeFileSync } from 'node:fs';
import { withServer } from './serve.js';

await withServer(async (url, key) => {
  const reply = await fetch(`${url}/openapi.json`, { headers: { authorization: `Bearer ${key}` } });
  writeFileSync('openapi.json', await reply.text());
});
