// Installs Prisma and generates its client, with no download but npm's packages and no telemetry.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const cwd = new URL('.', import.meta.url);
const env = {
  ...process.env,
  CHECKPOINT_DISABLE: '1',
  PRISMA_HIDE_UPDATE_MESSAGE: '1',
  // Only migrations run this engine, but any command would download it unless told of a file.
  PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
};
const run = (command) => execSync(command, { cwd, env, stdio: 'inherit' });

if (!existsSync(new URL('node_modules', cwd))) run('npm ci --ignore-scripts --no-audit --no-fund');
run('npx --no prisma generate --no-hints');
