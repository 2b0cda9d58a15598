import { Option } from '@commander-js/extra-typings';
import type { AddressStatus } from '../../addresses/types.js';
import type { EndpointStatus } from '../../endpoints/types.js';
import type { GroupStatus, GroupSummary } from '../../limits/types.js';
import type { QueueStatus } from '../../queues/types.js';
import { concealAddress, concealEndpoint } from '../../server/conceal.js';
import { ask, command, listCommand, own, pageView } from '../command.js';
import { facts, lines, number, paragraphs, relative, styled, type Text, table } from '../terminal.js';
import { holdsInForce } from './holds.js';
import { describeLimits } from './status.js';

export const address = command('address', 'show all that bears on what one address gets')
  .argument('<to>')
  .action((to, options) =>
    ask(options, async (gatun) => concealAddress(await gatun.addressStatus(to)), addressView),
  );

function addressView({ messages, subscriptions, suppressions, publications }: AddressStatus): Text {
  const more = (next: string | undefined, list: string) =>
    next && `There are more: see "gatun ${list} --to".`;
  return paragraphs(
    table(
      suppressions.items.map(({ kind, provider, group, category, topic, createdAt, detail }) => ({
        suppressed: kind,
        provider,
        group,
        category,
        topic,
        since: relative(createdAt),
        detail,
      })),
      'It is not suppressed, and has not opted out.',
    ),
    more(suppressions.next, 'suppressions'),
    table(
      publications.map(({ id, topic, state, dueAt }) => ({
        'yet to come': id,
        topic,
        state,
        due: relative(dueAt),
      })),
    ),
    table(
      messages.items.map(({ id, provider, to, state, cause, detail, waitingFor, createdAt }) => ({
        message: id,
        provider,
        to,
        state,
        made: relative(createdAt),
        cause,
        why: waitingFor?.detail ?? detail,
      })),
      'No message to it is kept.',
    ),
    more(messages.next, 'messages'),
    table(
      subscriptions.items.map(({ id, topic, provider, state, reason }) => ({
        subscription: id,
        topic,
        provider,
        state,
        reason,
      })),
      'It has no subscription.',
    ),
    more(subscriptions.next, 'subscriptions'),
  );
}

const NO_GROUPS = {
  backlog: 'No group has a message waiting, leaving aside those that publications have yet to make.',
  failures: 'No group has a failed message.',
  stops: 'No group is down, held or throttled.',
};

export const groups = listCommand('groups', "list a provider's groups, the worst first")
  .argument('<provider>')
  .addOption(
    new Option('--by <measure>', 'default: backlog').choices(['backlog', 'failures', 'stops'] as const),
  )
  .action((provider, options) =>
    ask(
      options,
      (gatun) => gatun.listGroups(provider, own(options)),
      pageView(
        NO_GROUPS[options.by ?? 'backlog'],
        ({ group, waiting, failed, stops, holds, learnedRate }: GroupSummary) => ({
          group,
          waiting,
          failed,
          'learned/s': learnedRate,
          stop: stops[0]?.kind ?? holds[0]?.kind,
          why: stops[0]?.detail ?? holds[0]?.reason,
        }),
      ),
    ),
  );

export function groupView(status: GroupStatus): Text {
  const {
    waiting,
    failed,
    failing,
    oldestDueAt,
    waitingFor,
    limits,
    configuredLimits,
    override,
    learnedRate,
    concurrency,
    ordered,
  } = status;
  return paragraphs(
    holdsInForce(status.holds, Date.now()),
    failing &&
      styled('yellow', `${number(failing.failed)} of its calls have failed lately: ${failing.detail}`),
    table(
      status.stops.map(({ id, kind, until, detail }) => ({
        stop: kind,
        next: relative(until),
        why: detail,
        id,
      })),
    ),
    facts({
      waiting,
      oldest: relative(oldestDueAt),
      why: waitingFor?.detail,
      failed,
      limit: describeLimits({ limits, configuredLimits: override?.limit ? configuredLimits : undefined }),
      learned: learnedRate && `${learnedRate}/s`,
      concurrency,
      ordered,
    }),
  );
}

export const endpoint = listCommand(
  'endpoint',
  "show a subscription's state, and the attempts of its deliveries",
)
  .argument('<subscription>')
  .option('--payload', 'show the replies too')
  .action((id, { payload, ...options }) =>
    ask(
      options,
      async (gatun) => {
        const status = await gatun.endpointStatus(id, own(options));
        return payload ? status : concealEndpoint(status);
      },
      endpointView,
    ),
  );

function endpointView({
  subscription: { state, reason, topic, provider, to, owner },
  group,
  deliveries,
}: EndpointStatus): Text {
  const rows = deliveries.items.flatMap(({ id, state, attempts }) =>
    (attempts.length > 0 ? attempts : [undefined]).map((attempt) => ({
      message: id,
      state,
      attempt: relative(attempt?.startedAt),
      verdict: attempt?.verdict,
      code: attempt?.code,
      detail: attempt?.detail,
      reply: attempt?.reply,
    })),
  );
  return paragraphs(
    lines(styled('bold', reason ? `${state}: ${reason}` : state), facts({ topic, provider, to, owner })),
    group && groupView(group),
    table(rows, 'No delivery to it is kept.'),
    deliveries.next && `There are more: add --cursor ${deliveries.next}`,
  );
}

export const queueStatus = listCommand(
  'status',
  'show the counts, oldest message and dead letters of one queue, or of all',
)
  .argument('[queue]')
  .action((name, options) =>
    ask(
      options,
      async (gatun) =>
        name ? { items: [await gatun.queueStatus(name)] } : gatun.listQueueStatus(own(options)),
      pageView(
        'There are no queues.',
        ({ name, ready, delayed, pulled, oldestDueAt, deadLetter }: QueueStatus) => ({
          queue: name,
          ready,
          delayed,
          pulled,
          oldest: relative(oldestDueAt),
          'dead letters': deadLetter?.count,
          in: deadLetter?.queue,
        }),
      ),
    ),
  );
