import { Command } from '@commander-js/extra-typings';
import { found } from '../../basics/errors.js';
import type { Publication } from '../../topics/types.js';
import { ask, command, listCommand, own, pageView } from '../command.js';
import { idempotencyOption, instant, jsonOption, laneOption, ttlOption } from '../options.js';
import { facts, paragraphs, relative, type Text, table } from '../terminal.js';
import { resumeCommand, userName } from './holds.js';

export const publish = command('publish', "publish to a topic's subscribers, and print the publication's id")
  .argument('<topic>')
  .addOption(jsonOption('payload', 'what to send'))
  .addOption(jsonOption('payloads', 'a payload for each provider'))
  .addOption(jsonOption('attributes', 'what filters look at'))
  .addOption(laneOption())
  .addOption(ttlOption())
  .option('--send-at <time>', 'not before this, such as 2030-01-31T09:00:00Z', instant)
  .option('--send-at-local <time>', "in each subscriber's own zone, such as 2030-01-31T09:00")
  .addOption(idempotencyOption())
  .option('--group <key>', 'such as a tenant')
  .option('--category <name>', 'whose hours, cap and opt-outs apply')
  .option('--subscription <id>', 'send it to this one alone, as a test')
  .action((topic, options) =>
    ask(
      options,
      (gatun) => gatun.publish(topic, own(options)),
      ({ id }) => id,
    ),
  );

const listPublications = listCommand('list', 'list publications')
  .option('--topic <name>', 'only this topic')
  .action((options) =>
    ask(
      options,
      (gatun) => gatun.listPublications(own(options)),
      pageView(
        'There are no publications.',
        ({ id, topic, lane, state, failed, size, counts, createdAt }: Publication) => ({
          id,
          topic,
          lane,
          state: failed ? 'failed' : state,
          size,
          waiting: counts.waiting,
          sent: counts.sent,
          failed: counts.failed,
          made: relative(createdAt),
        }),
      ),
    ),
  );

const inspect = command('inspect', "show a publication's progress and canary, by cohort")
  .argument('<id>')
  .action((id, options) =>
    ask(options, async (gatun) => found(await gatun.getPublication(id), 'publication', id), publicationView),
  );

const cancel = command('cancel', 'cancel what is left of a publication')
  .argument('<id>')
  .action((id, options) =>
    ask(options, (gatun) => gatun.cancelPublication(id, { author: userName() }), publicationView),
  );

export const publications = new Command('publications')
  .description('list, inspect or cancel publications')
  .addCommand(listPublications, { isDefault: true })
  .addCommand(inspect)
  .addCommand(cancel);

export function publicationView({
  id,
  topic,
  lane,
  category,
  state,
  failed,
  cancelledBy,
  waitingFor,
  size,
  cohorts,
  ...times
}: Publication): Text {
  const stop = waitingFor?.holdId ?? waitingFor?.stopId;
  return paragraphs(
    facts({
      id,
      topic,
      lane,
      category,
      state: failed ? 'failed' : state,
      'cancelled by': cancelledBy,
      waits: waitingFor && `On ${waitingFor.provider}: ${waitingFor.detail}`,
      'lift with': stop && resumeCommand(stop),
      size,
      made: relative(times.createdAt),
      due: relative(times.dueAt),
      expires: relative(times.expiresAt),
      done: relative(times.estimatedFinishAt),
    }),
    table(
      cohorts.map(({ cohort, provider, size, canary, counts }) => ({
        cohort,
        provider,
        size,
        canary: canary.state,
        ...counts,
      })),
    ),
  );
}
