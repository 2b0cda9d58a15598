// The part of the layer check that imports cannot show: only the core writes SQL on the message tables.
import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';

const TABLES =
  'messages|message_history|inbox|waiting|queues|groups|group_counts|leases|outcomes|providers|idempotency_keys|cap_uses';
const SQL = new RegExp(
  `(?:FROM|JOIN|INTO|UPDATE)\\s+gatun\\.(?:${TABLES})\\b|\\b(?:insert|insertOne|update|deleteBatch)\\((?:db,\\s*)?\\s*'(?:${TABLES})'`,
);
/** The store makes the tables, and gives out ids. */
const OWNERS = ['core', 'store'];

const offenders = readdirSync('src', { recursive: true })
  .filter((path) => path.endsWith('.ts') && !OWNERS.includes(path.split(sep)[0]))
  .filter((path) => SQL.test(readFileSync(join('src', path), 'utf8')));

for (const path of offenders)
  console.error(`src/${path} has SQL on a message table. Use a command or a read of core/index.ts.`);
process.exitCode = offenders.length > 0 ? 1 : 0;
