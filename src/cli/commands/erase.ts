import { Option } from '@commander-js/extra-typings';
import { invalid } from '../../basics/errors.js';
import { ask, command } from '../command.js';
import { counted } from '../terminal.js';

export const erase = command('erase', 'remove what is stored of an address or a group, for good')
  .option('--to <address>')
  .addOption(new Option('--group <key>').conflicts('to'))
  .action((options) => {
    const { to, group } = options;
    const target = to === undefined ? group !== undefined && { group } : { to };
    if (!target) throw invalid('--to', 'give an address, or --group');
    return ask(
      options,
      (gatun) => gatun.erase(target),
      ({ messages, subscriptions, publications, runs, schedules }) =>
        `Erased ${counted(messages, 'message')}, ${counted(subscriptions, 'subscription')}, ` +
        `${counted(publications, 'publication')}, ${counted(runs, 'run')} and ${counted(schedules, 'schedule')}. ` +
        'Opt-outs stay in force.',
    );
  });
