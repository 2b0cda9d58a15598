import { Mail, RotateCcw, SearchX, X } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { MessageSummary, Page, Replayed } from '../api/types';
import { links } from '../shell/location';
import { useProviderNames } from '../shell/view';
import { PendingPublications, usePendingPublications } from '../topics/pending-publications';
import { Action } from '../ui/action';
import { counted } from '../ui/format';
import { type Filter, Filters, useFilters, type Values } from '../ui/forms';
import { Facts, IdLink, LaneTag, PageHeader } from '../ui/parts';
import { Empty } from '../ui/states';
import { type Column, PagedTable, RefreshButton } from '../ui/table';
import { None, Time } from '../ui/time';
import { CAUSES, keysOf, LANES, MESSAGE_TONES } from '../ui/vocabulary';
import { MessageState } from './message-state';

export const MESSAGE_COLUMNS: Column<MessageSummary>[] = [
  { title: 'Message', kind: 'lead', cell: ({ id }) => <IdLink id={id} /> },
  { title: 'State', cell: (message) => <MessageState {...message} /> },
  {
    title: 'Provider',
    cell: ({ provider, group }) => (
      <>
        {provider}
        {group && (
          <small className="clipped short">
            <a title={group} href={links.group(provider, group)}>
              {group}
            </a>
          </small>
        )}
      </>
    ),
  },
  { title: 'Lane', cell: ({ lane }) => <LaneTag lane={lane} /> },
  {
    title: 'To',
    kind: 'wide',
    cell: ({ to, cause, detail }) => (
      <>
        <span className="clipped" title={to}>
          {to ?? <None />}
        </span>
        {(cause || detail) && <small className="clipped">{[cause, detail].filter(Boolean).join(': ')}</small>}
      </>
    ),
  },
  { title: 'Accepted', kind: 'number', cell: ({ createdAt }) => <Time at={createdAt} /> },
];

export function MessagesPage() {
  const filters: Filter[] = [
    { name: 'to', label: 'Address' },
    { name: 'provider', label: 'Provider', options: useProviderNames() },
    { name: 'state', label: 'State', options: keysOf(MESSAGE_TONES) },
    { name: 'cause', label: 'Cause', options: keysOf(CAUSES) },
    { name: 'lane', label: 'Lane', options: LANES },
    { name: 'group', label: 'Group', rare: true },
    { name: 'publicationId', label: 'Publication', rare: true },
  ];
  const { values, isFiltered, query } = useFilters(filters);
  const messages = useRead<Page<MessageSummary>>('v1/messages', query);
  const pending = usePendingPublications(values);
  return (
    <>
      <PageHeader title="Messages" about="Open one to see its attempts, or why it waits.">
        {Boolean(messages.data?.items.length || pending.length) && (
          <BulkAction filters={filters} values={values} />
        )}
        <RefreshButton />
      </PageHeader>
      <Filters filters={filters} />
      <PendingPublications publications={pending} />
      <PagedTable
        query={messages}
        columns={MESSAGE_COLUMNS}
        keyOf={({ id }) => id}
        empty={
          pending.length > 0 ? null : isFiltered ? (
            <Empty title="No message matches" Icon={SearchX}>
              An address must match exactly. Finished messages are removed after a while: by default 7 days,
              or 30 if they failed.
            </Empty>
          ) : (
            <Empty title="No messages yet" Icon={Mail}>
              Send one with <code>gatun send</code>, or with <code>POST /v1/messages</code>.
            </Empty>
          )
        }
      />
    </>
  );
}

/** Acts on everything that the filters match, on every page. */
function BulkAction({ filters, values }: { filters: Filter[]; values: Values }) {
  const { state, to, ...filter } = values;
  const isNarrowed = Object.keys(filter).length > 0;
  // The API cannot narrow these by address, and a button must not reach further than the list under it.
  if (to) return null;
  const scope = (
    <Facts
      className="facts"
      facts={Object.fromEntries(filters.map(({ name, label }) => [label, values[name]]))}
    />
  );

  if (state === 'failed' || (filter.cause && !state)) {
    const replay = async () => {
      let [replayed, suppressed] = [0, 0];
      // The API wants at least one field to match, and the lanes also cover providers that have left the config.
      for (const each of isNarrowed ? [filter] : LANES.map((lane) => ({ lane }))) {
        const result = await change<Replayed>('v1/messages/replay', each);
        replayed += result.replayed;
        suppressed += result.suppressed ?? 0;
      }
      const left = ` ${counted(suppressed, 'message')} left, to suppressed addresses: restore those first.`;
      return `${counted(replayed, 'message')} queued again.${suppressed > 0 ? left : ''}`;
    };
    return (
      <Action
        label="Replay all"
        Icon={RotateCcw}
        question="Replay every failed message that matches?"
        perform={replay}
      >
        {scope}
        <p>
          This covers all pages of the list. Messages past their deadline, or to suppressed addresses, are
          left as they are.
        </p>
      </Action>
    );
  }
  if (state === 'waiting' && isNarrowed) {
    const cancel = async () => {
      const { cancelled } = await change<{ cancelled: number }>('v1/messages/cancel', filter);
      return `${counted(cancelled, 'message')} cancelled.`;
    };
    return (
      <Action
        label="Cancel all"
        Icon={X}
        question="Cancel every waiting message that matches?"
        destructive
        perform={cancel}
      >
        {scope}
        <p>This covers all pages of the list, and cannot be undone. To stop them for now, pause instead.</p>
      </Action>
    );
  }
  return null;
}
