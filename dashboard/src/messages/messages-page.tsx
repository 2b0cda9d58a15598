import { Mail, RotateCcw, SearchX, X } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { MessageSummary, Page } from '../api/types';
import { useProviderNames } from '../shell/view';
import { Action } from '../ui/action';
import { counted } from '../ui/format';
import { type Filter, Filters, useFilters, type Values } from '../ui/forms';
import { Badge, Facts, IdLink, LaneTag, PageHeader } from '../ui/parts';
import { Empty } from '../ui/states';
import { type Column, PagedTable, RefreshButton } from '../ui/table';
import { None, Time } from '../ui/time';
import { CAUSES, keysOf, LANES, MESSAGE_TONES } from '../ui/vocabulary';

export const MESSAGE_COLUMNS: Column<MessageSummary>[] = [
  { title: 'Message', kind: 'lead', cell: ({ id }) => <IdLink id={id} /> },
  { title: 'State', cell: ({ state }) => <Badge tone={MESSAGE_TONES[state]}>{state}</Badge> },
  { title: 'Provider', cell: ({ provider }) => provider },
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
  return (
    <>
      <PageHeader title="Messages" about="Open one to see its attempts, or why it waits.">
        {Boolean(messages.data?.items.length) && <BulkAction filters={filters} values={values} />}
        <RefreshButton />
      </PageHeader>
      <Filters filters={filters} />
      <PagedTable
        query={messages}
        columns={MESSAGE_COLUMNS}
        keyOf={({ id }) => id}
        empty={
          isFiltered ? (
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
  const providers = useProviderNames();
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
      let replayed = 0;
      // The API wants at least one field to match.
      for (const each of isNarrowed ? [filter] : providers.map((provider) => ({ provider }))) {
        replayed += (await change<{ replayed: number }>('v1/messages/replay', each)).replayed;
      }
      return `${counted(replayed, 'message')} queued again.`;
    };
    return (
      <Action
        label="Replay all"
        Icon={RotateCcw}
        question="Replay every failed message that matches?"
        perform={replay}
      >
        {scope}
        <p>This covers all pages of the list. Messages past their deadline are left as they are.</p>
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
