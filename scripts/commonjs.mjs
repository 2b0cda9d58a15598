// Makes dist/cjs from dist, for loaders that cannot `require` an ES module, such as Jest's.
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { build } from 'vite';

const { exports, dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

/** These have no CommonJS form, or one with other exports, so they are compiled in. */
const COMPILED_IN = ['devalue', 'fast-xml-builder', 'jose', 'parse-duration'];
const DASHBOARD_FILES = /dashboard-files\.cjs$/;

const entries = Object.values(exports)
  .filter((entry) => entry.require)
  .map((entry) => [basename(entry.require, '.js'), entry.default]);

await build({
  configFile: false,
  logLevel: 'warn',
  ssr: {
    noExternal: true,
    external: Object.keys(dependencies).filter((name) => !COMPILED_IN.includes(name)),
  },
  build: {
    ssr: true,
    target: 'node20',
    outDir: 'dist/cjs',
    license: { fileName: 'LICENSES.md' },
    rolldownOptions: {
      input: Object.fromEntries(entries),
      preserveEntrySignatures: 'strict',
      checks: { ineffectiveChunkOptimization: false },
      external: DASHBOARD_FILES,
      output: {
        format: 'cjs',
        entryFileNames: '[name].js',
        chunkFileNames: '[name]-[hash].js',
        // Jest has no `import()` either.
        dynamicImportInCjs: false,
        paths: (id) => (DASHBOARD_FILES.test(id) ? '../server/dashboard-files.cjs' : id),
      },
    },
  },
});

// Below this manifest, TypeScript reads the same declarations as CommonJS.
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
for (const file of readdirSync('dist', { recursive: true })) {
  if (file.endsWith('.d.ts')) cpSync(`dist/${file}`, `dist/cjs/${file}`);
}
