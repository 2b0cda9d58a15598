import { mkdirSync, writeFileSync } from 'node:fs';

const SERVER = new URL('../dist/server/', import.meta.url);

/** A Vite plugin that writes the module which src/server/dashboard-files.d.cts declares. */
export const embedDashboard = {
  name: 'embed-dashboard',
  writeBundle(_options, bundle) {
    const files = Object.values(bundle).map(({ fileName, code, source }) => [
      fileName,
      Buffer.from(code ?? source).toString('base64'),
    ]);
    mkdirSync(SERVER, { recursive: true });
    writeFileSync(
      new URL('dashboard-files.cjs', SERVER),
      `module.exports = ${JSON.stringify(Object.fromEntries(files))};\n`,
    );
  },
};
