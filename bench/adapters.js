// Times each adapter beside its bare client library, against the same server in another process.
import { Argument, Command, Option } from 'commander';
import { startProcess } from './processes/index.js';
import { format, tableLine } from './report.js';
import { withStorage } from './storage.js';
import { ADAPTERS } from './subjects/adapters.js';
import { median } from './tools.js';

const TARGET = 0.8;
const WAYS = ['bare', 'adapter', 'queued'];

const command = new Command('npm run bench:adapters --')
  .addArgument(new Argument('[adapters...]').choices(Object.keys(ADAPTERS)))
  .addOption(new Option('--runs <count>').default(3).argParser(Number))
  .parse();

function measure(name, way, place) {
  return withStorage('sqlite', async (database) => {
    const child = await startProcess('adapter-measurement', { name, way, place, database });
    return child.call('measure').finally(() => child.stop());
  });
}

console.log(
  '| Adapter | Bare client | Adapter alone | Target | Behind the SQLite queue |\n|---|---|--:|---|--:|',
);
for (const name of command.args.length > 0 ? command.args : Object.keys(ADAPTERS)) {
  const sink = await startProcess('provider-sink', { scheme: ADAPTERS[name].scheme });
  const place = await sink.call('place');
  const rates = WAYS.map(() => []);
  for (let run = 0; run < command.opts().runs; run++) {
    for (const [index, way] of WAYS.entries()) rates[index].push(await measure(name, way, place));
  }
  await sink.stop();
  const [bare, adapter, queued] = rates.map(median);
  const cells = [
    `\`${name}\``,
    `${ADAPTERS[name].client} ${format(bare, '/s')}`,
    format(adapter, '/s'),
    `${format(adapter / bare, '×')} (≥ ${TARGET}×): ${adapter / bare >= TARGET ? 'met' : '**missed**'}`,
    `${format(queued, '/s')} (${format(queued / bare, '×')})`,
  ];
  console.log(tableLine(cells));
}
