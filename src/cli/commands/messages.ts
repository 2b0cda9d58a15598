import { Option } from '@commander-js/extra-typings';
import { invalid } from '../../basics/errors.js';
import { FAILURE_CAUSES, MESSAGE_STATES } from '../../core/index.js';
import type { DigestOptions, MessageFilter, MessageSummary } from '../../messages/types.js';
import type { Cost } from '../../rules/cost.js';
import { ask, command, own, pageView } from '../command.js';
import {
  cursorOption,
  idempotencyOption,
  instant,
  jsonOption,
  laneOption,
  limitOption,
  providerOption,
  ttlOption,
  wholeNumber,
} from '../options.js';
import { counted, json, relative } from '../terminal.js';
import { userName } from './holds.js';

export const send = command('send', 'store one message for a worker to send, and print its id')
  .argument('<provider>')
  .option('--to <address>', 'the address, path or URL')
  .addOption(jsonOption('payload', 'what to send'))
  .addOption(laneOption())
  .addOption(ttlOption())
  .option('--send-at <time>', 'not before this, such as 2030-01-31T09:00:00Z', instant)
  .addOption(idempotencyOption())
  .option('--group <key>', 'such as a tenant')
  .option('--replace-key <key>', 'replace the waiting message with this key')
  .addOption(jsonOption<'digest', DigestOptions>('digest', 'its key, for and max'))
  .option('--category <name>', 'whose hours, cap and opt-outs apply')
  .option('--timezone <zone>', "the recipient's, such as Asia/Tokyo")
  .option('--cost <n>', 'the slots of the limit that it takes, or units, such as tokens=2000', toCost)
  .addOption(jsonOption<'fallback', never[]>('fallback', 'a list of other ways to deliver it'))
  .addOption(jsonOption('options', "the adapter's own options"))
  .option('--wait', 'wait until a worker has sent it, and print its result')
  .action((provider, { wait, ...options }) => {
    const message = own(options);
    if (wait) return ask(options, (gatun) => gatun.call(provider, message), json);
    return ask(
      options,
      (gatun) => gatun.send(provider, message),
      ({ id }) => id,
    );
  });

const causeOption = () => new Option('--cause <cause>', 'why it failed').choices(FAILURE_CAUSES);

function filteredCommand(name: string, description: string) {
  return command(name, description)
    .addOption(providerOption())
    .addOption(laneOption())
    .option('--group <key>', 'only this group')
    .option('--publication <id>', 'only this publication');
}

function historyCommand(name: string, description: string) {
  return filteredCommand(name, description)
    .addOption(causeOption())
    .option('--subscription <id>', 'only deliveries to this one')
    .option('--since <time>', 'only those made at or after this, such as 2030-01-31T09:00:00Z', instant);
}

export const messages = historyCommand('messages', 'list messages, newest first')
  .addOption(new Option('--state <state>').choices(MESSAGE_STATES))
  .option('--until <time>', 'only those made before this', instant)
  .option('--to <address>', 'only this address')
  .option('--replace-key <key>', 'only those with this key')
  .addOption(limitOption())
  .addOption(cursorOption())
  .action(({ publication, ...options }) =>
    ask(
      options,
      (gatun) => gatun.listMessages(withPublication(own(options), publication)),
      pageView('No message matches.', (message: MessageSummary) => ({
        id: message.id,
        provider: message.provider,
        lane: message.lane,
        group: message.group,
        to: message.to,
        state: message.undelivered ? 'undelivered' : message.state,
        made: relative(message.createdAt),
        cause: message.cause,
        detail: message.detail,
      })),
    ),
  );

export const replay = historyCommand('replay', 'queue one failed message again, or all that match')
  .argument('[id]')
  .action((id, options) =>
    ask(
      options,
      (gatun) => gatun.replay(target(id, own(options))),
      ({ replayed, suppressed }) =>
        `Queued ${counted(replayed, 'message')} again.${suppressed ? ` Left ${counted(suppressed, 'message')} to suppressed or opted-out addresses. "gatun restore" lifts a suppression, and an opt-out only with --opted-in, when the person asks.` : ''}`,
    ),
  );

export const resend = command('resend', "send a message again as a new one, and print the new one's id")
  .argument('<id>')
  .action((id, options) =>
    ask(
      options,
      (gatun) => gatun.resend(id),
      (copy) => copy.id,
    ),
  );

export const cancel = filteredCommand('cancel', 'cancel one waiting message, or all that match')
  .argument('[id]')
  .option('--to <address>', 'only this address')
  .option('--replace-key <key>', 'only those with this key')
  .action((id, options) =>
    ask(
      options,
      (gatun) => gatun.cancel(target(id, own(options)), { author: userName() }),
      ({ cancelled }) => `Cancelled ${counted(cancelled, 'message')}.`,
    ),
  );

function target(
  id: string | undefined,
  { publication, ...filter }: MessageFilter & { publication?: string },
): string | MessageFilter {
  const filtered = publication !== undefined || Object.keys(filter).length > 0;
  if (filtered === (id !== undefined))
    throw invalid('id', 'give either a message id, or filters such as --provider');
  return id ?? withPublication(filter, publication);
}

/** The engine refuses a filter's field that is present but undefined. */
function withPublication<Filter>(filter: Filter, publicationId: string | undefined) {
  return publicationId === undefined ? filter : { ...filter, publicationId };
}

function toCost(text: string): Cost {
  if (!text.includes('=')) return wholeNumber(text);
  return Object.fromEntries(
    text.split(',').map((part) => {
      const [unit = '', amount = ''] = part.split('=');
      return [unit.trim(), wholeNumber(amount)];
    }),
  );
}
