// Loads each entry point that is named with `import` and with `require`.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const namesOf = (module) =>
  Object.keys(module)
    .filter((name) => name !== '__esModule')
    .sort();

for (const entry of process.argv.slice(2))
  assert.deepEqual(namesOf(require(entry)), namesOf(await import(entry)));

const errors = Object.entries(await import('gatun')).filter(([, value]) => value.prototype instanceof Error);
assert.ok(errors.length >= 9);
for (const [name, imported] of errors) assert.equal(require('gatun')[name], imported, name);
