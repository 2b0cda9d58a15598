// Packs Gatun, installs the tarball in an empty folder outside the checkout, and uses it as applications do.
// Given an argument, such as git+file:///path/to/gatun, it installs that instead.
import { ROOT } from '../docs/pages.js';
import {
  bundleForLambda,
  compileToCommonJs,
  generateAClient,
  shareTheErrorClasses,
  testWithJest,
} from './applications.js';
import { compileAndRunTheReadme, importOnlyTheCore, initAndServe, playTheDemo } from './newcomer.js';
import { startOutside } from './outside.js';
import { emptyFolder, here, manifest, projectIn, runSteps, tool } from './project.js';

async function installTools({ run }) {
  await run(process.execPath, [`${ROOT}/scripts/install.mjs`], { cwd: here('tools') });
}

async function install({ run, write, pack, install }) {
  const source = process.argv[2] ?? (await pack());
  const compiler = ['typescript', '@types/node'].map((name) => `${name}@${manifest.devDependencies[name]}`);
  write('package.json', JSON.stringify({ private: true, type: 'module' }));
  await Promise.all([install(source, ...compiler), process.argv[2] || lint(run, source)]);
}

async function lint(run, tarball) {
  await run('npx', ['publint', 'run', '--strict', tarball], { cwd: ROOT });
  await run(tool('attw'), [tarball, '--no-definitely-typed']);
}

const project = projectIn(emptyFolder());
await runSteps(
  [installTools, install, compileAndRunTheReadme, importOnlyTheCore, playTheDemo, initAndServe],
  project,
);
const outside = await startOutside();
try {
  await runSteps(
    [shareTheErrorClasses, compileToCommonJs, testWithJest, bundleForLambda, generateAClient],
    project,
    outside,
  );
} finally {
  await outside.close();
}
console.log(`The package works on Node ${process.versions.node}.`);
