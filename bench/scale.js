// Shows whether time grows no faster than the work, and memory not at all, under a small heap.
import { Command } from 'commander';
import { listOf, positive } from './arguments.js';
import { bytesUsed } from './inspect-storage.js';
import { startProcess } from './processes/index.js';
import { format, tableLine } from './report.js';
import { stopStorage, withStorage } from './storage.js';
import { STORES, SUBJECTS } from './subjects/index.js';

const WORK = {
  messages: { whole: 5_000_000, phases: ['fill', 'drain'] },
  subscriptions: { whole: 10_000_000, phases: ['import', 'fan-out'] },
};
const FIGURES = { rate: 'Per second', heap: 'Peak heap, MB', resident: 'Peak resident, MB' };

const options = new Command('npm run bench:scale --')
  .option('--subjects <names>', 'the stores to measure', listOf(STORES), STORES)
  .option('--work <names>', 'what to measure', listOf(Object.keys(WORK)), Object.keys(WORK))
  .option('--scale <factor>', 'multiplies 5,000,000 messages and 10,000,000 subscriptions', positive, 1)
  .parse()
  .opts();

// The measuring processes inherit it.
process.execArgv.push('--max-old-space-size=256');

async function measure(store, { whole, phases }, place) {
  const count = Math.ceil((whole * options.scale) / 100) * 100;
  const child = await startProcess('scale-measurement', { place });
  for (const phase of phases) {
    const tenths = await child.call(phase, count);
    const seconds = tenths.reduce((sum, tenth) => sum + tenth.seconds, 0);
    const stored = format((await bytesUsed(place)) / 1e6, 'MB');
    console.log(
      `${SUBJECTS[store].title}, ${phase} of ${format(count, '')}: ${format(seconds, 's')}, ` +
        `${format(count / seconds, '/s')}, ${stored} stored.\n`,
    );
    console.log(tableLine(['Tenth', ...tenths.map((_, index) => index + 1)]));
    console.log(`|---|${'--:|'.repeat(10)}`);
    for (const [name, title] of Object.entries(FIGURES)) {
      console.log(tableLine([title, ...tenths.map((tenth) => format(tenth[name], ''))]));
    }
    console.log();
  }
  await child.stop();
}

for (const store of options.subjects) {
  for (const work of options.work) await withStorage(store, (place) => measure(store, WORK[work], place));
}
await stopStorage();
