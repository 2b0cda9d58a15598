import { Option } from '@commander-js/extra-typings';
import { invalid } from '../../basics/errors.js';
import { ask, command, own } from '../command.js';
import { list, wholeNumber } from '../options.js';

export const group = command('group', "override one group's limit, concurrency or ordering")
  .argument('<provider>')
  .argument('<group>')
  .option('--limit <limits>', 'such as 5/s, or 5/s,1000/day', list)
  .option('--concurrency <n>', 'calls under way at once', wholeNumber)
  .option('--ordered', 'one call at a time, in order')
  .addOption(new Option('--reset', 'remove the override').conflicts(['limit', 'concurrency', 'ordered']))
  .action((provider, name, { reset, ...options }) => {
    const settings = reset ? null : own(options);
    if (settings && Object.keys(settings).length === 0) {
      throw invalid('group', 'give --limit, --concurrency, --ordered or --reset');
    }
    return ask(
      options,
      (gatun) => gatun.setGroup(provider, name, settings).then(() => ({ provider, group: name, settings })),
      () => `${reset ? 'Removed' : 'Stored'} the override for ${name} on ${provider}.`,
    );
  });
