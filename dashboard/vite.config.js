import react from '@vitejs/plugin-react';
import { defineConfig } from 'vite';
import { embedDashboard } from '../scripts/embed-dashboard.mjs';

export default defineConfig({
  // Relative URLs let the page work under any path.
  base: './',
  plugins: [react(), embedDashboard],
  build: {
    outDir: '../dist/dashboard',
    emptyOutDir: true,
    license: { fileName: 'LICENSES.md' },
    reportCompressedSize: false,
  },
  // For `npm run dashboard`, beside `gatun serve` on its default port.
  server: { proxy: { '^/(v1/|session$)': 'http://127.0.0.1:4280' } },
});
