// An application's folder outside the checkout, with Gatun installed as users get it.
import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ROOT } from '../docs/pages.js';

export const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** The import names of the package, such as `gatun/server`. */
export const ENTRIES = Object.keys(manifest.exports)
  .filter((path) => manifest.exports[path].types)
  .map((path) => `gatun${path.slice(1)}`);

export const here = (path) => join(ROOT, 'test/package', path);

/** Tools are installed apart from the application, so that none of their packages stands in for one of Gatun's. */
export const tool = (name) => here(`tools/node_modules/.bin/${name}`);

/** Makes an empty folder that goes when this process ends. */
export function emptyFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'gatun-package-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function projectIn(folder) {
  const path = (...parts) => join(folder, ...parts);

  /** What a program that must succeed prints. */
  async function run(program, args, { cwd = folder, env } = {}) {
    try {
      const options = { cwd, env: { ...process.env, ...env }, timeout: 600_000 };
      return (await promisify(execFile)(program, args, options)).stdout;
    } catch (error) {
      throw new Error(`${error.message}${error.stdout}`);
    }
  }

  return {
    folder,
    path,
    run,
    command: (name) => path('node_modules/.bin', name),
    write: (name, content) => writeFileSync(path(name), content),
    copy: (fixture, to = fixture) => cpSync(here(fixture), path(to), { recursive: true }),
    /** Packs what has been built, and gives the tarball's path. */
    async pack() {
      await run('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', folder], { cwd: ROOT });
      return path(`${manifest.name}-${manifest.version}.tgz`);
    },
    install: (...args) => run('npm', ['install', '--no-audit', '--no-fund', ...args]),
  };
}

export async function runSteps(steps, ...args) {
  for (const step of steps) {
    const start = performance.now();
    await step(...args);
    console.log(`${step.name} (${Math.round((performance.now() - start) / 1000)} s)`);
  }
}
