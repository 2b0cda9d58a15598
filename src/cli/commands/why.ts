import { found } from '../../basics/errors.js';
import { describeDuration } from '../../basics/time.js';
import type { MessageView } from '../../messages/types.js';
import { concealMessage } from '../../server/conceal.js';
import type { Publication } from '../../topics/types.js';
import { ask, command } from '../command.js';
import { facts, json, lines, paragraphs, relative, styled, type Text, table } from '../terminal.js';
import { resumeCommand } from './holds.js';
import { publicationView } from './publications.js';

export const why = command('why', 'say what a message or publication waits for, or what became of it')
  .argument('<id>')
  .option('--payload', 'show its payload, result and replies too')
  .action((id, options) =>
    ask(
      options,
      async (gatun): Promise<MessageView | Publication> => {
        // SNS's publishers know only the id of the publication.
        const publication = await gatun.getPublication(id);
        if (publication) return publication;
        const message = found(await gatun.get(id), 'message', id);
        return options.payload ? message : concealMessage(message);
      },
      (each) => ('topic' in each ? publicationView(each) : messageView(each)),
    ),
  );

function messageView(message: MessageView): Text {
  const state = message.undelivered ? 'undelivered' : message.state;
  const { cause, detail, waitingFor, expiredUnder, attempts, receipts = [], payload, result } = message;
  const headline = [cause ? `${state} (${cause})` : state, waitingFor?.detail ?? detail].filter(Boolean);
  const moment = (time?: string) => time && `${time} (${relative(time)})`;
  const awaitsProbe = waitingFor?.reason === 'breaker' || waitingFor?.reason === 'hold';
  return paragraphs(
    lines(
      styled('bold', headline.join(': ')),
      expiredUnder && `The hold's reason: ${expiredUnder.reason}`,
      waitingFor?.until &&
        `${awaitsProbe ? 'The next probe is' : waitingFor.quota ? 'There is room again' : 'It should go'} ${relative(waitingFor.until)}.`,
      waitingFor?.stopId && !waitingFor.holdId && `End the stop with: ${resumeCommand(waitingFor.stopId)}`,
      waitingFor?.holdId && `Lift the hold with: ${resumeCommand(waitingFor.holdId)}`,
    ),
    facts({
      id: message.id,
      provider: message.provider,
      'fell back from': message.fellBackFrom
        ?.map((step) => (step.cause ? `${step.provider} (${step.cause})` : step.provider))
        .join(', '),
      to: message.to,
      lane: message.lane,
      group: message.group,
      publication: message.publicationId,
      subscription: message.subscription,
      'resend of': message.resendOf,
      run: message.runId,
      made: moment(message.createdAt),
      due: message.dueAt === message.createdAt ? undefined : moment(message.dueAt),
      expires: moment(message.expiresAt),
      finished: moment(message.finishedAt),
    }),
    table(
      attempts.map(({ provider, startedAt, duration, verdict, code, detail }, index) => ({
        attempt: index + 1,
        provider,
        started: startedAt,
        took: describeDuration(duration),
        verdict,
        code,
        detail,
      })),
    ),
    table(receipts.map(({ status, code, receivedAt }) => ({ receipt: status, code, received: receivedAt }))),
    ...attempts.map(({ reply }, index) => reply && lines(`Reply to attempt ${index + 1}:`, reply)),
    payload !== undefined && lines('Payload:', json(payload)),
    result !== undefined && lines('Result:', json(result)),
  );
}
