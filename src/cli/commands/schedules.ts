import { Command } from '@commander-js/extra-typings';
import { found } from '../../basics/errors.js';
import type { Schedule } from '../../schedules/types.js';
import { ask, command, listCommand, own, pageView } from '../command.js';
import { jsonOption, laneOption } from '../options.js';
import { json, relative } from '../terminal.js';

const list = listCommand('list', 'list schedules, with their last and next firings')
  .option('--group <key>', "only this group's stored schedules")
  .action((options) =>
    ask(
      options,
      (gatun) => gatun.listSchedules(own(options)),
      pageView(
        'There are no schedules.',
        ({ name, group, cron, timezone, lane, action, state, held, lastAt, nextAt, lastError }) => ({
          schedule: name,
          group,
          cron,
          timezone,
          lane,
          does: `${action.kind} ${action.target}`,
          state,
          last: relative(lastAt),
          next: held || state === 'removed' ? undefined : relative(nextAt),
          error: lastError?.detail,
        }),
      ),
    ),
  );

const put = command('put', 'create or replace a stored schedule')
  .argument('<name>')
  .requiredOption('--cron <expression>', 'such as "0 9 * * MON"')
  .option('--timezone <zone>', 'such as Europe/Berlin (UTC)')
  .addOption(laneOption().makeOptionMandatory())
  .option('--group <key>')
  .addOption(jsonOption<'send', Schedule['send']>('send', 'a message, with its provider'))
  .addOption(jsonOption<'publish', Schedule['publish']>('publish', 'a publication, with its topic'))
  .addOption(jsonOption<'run', Schedule['run']>('run', 'a workflow and its input'))
  .action((name, options) =>
    ask(
      options,
      (gatun) => gatun.putSchedule(name, own(options)).then(() => ({ name })),
      () => `Stored the schedule ${name}.`,
    ),
  );

const show = command('show', 'show a schedule, with what it sends, publishes or starts')
  .argument('<name>')
  .action((name, options) =>
    ask(options, async (gatun) => found(await gatun.getSchedule(name), 'schedule', name), json),
  );

const remove = command('delete', 'delete a stored schedule')
  .argument('<name>')
  .action((name, options) =>
    ask(
      options,
      (gatun) => gatun.deleteSchedule(name),
      ({ deleted }) => (deleted ? `Deleted the schedule ${name}.` : `There was no schedule ${name}.`),
    ),
  );

export const schedules = new Command('schedules')
  .description('list, show, create or delete schedules')
  .addCommand(list, { isDefault: true })
  .addCommand(show)
  .addCommand(put)
  .addCommand(remove);
