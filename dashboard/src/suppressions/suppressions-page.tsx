import { Ban, SearchX, Undo2 } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { Page, Suppression } from '../api/types';
import { useProviderNames } from '../shell/view';
import { Action } from '../ui/action';
import { counted } from '../ui/format';
import { type Filter, Filters, useFilters } from '../ui/forms';
import { AddressLink, Badge, PageHeader } from '../ui/parts';
import { Empty } from '../ui/states';
import { type Column, PagedTable, RefreshButton } from '../ui/table';
import { Time } from '../ui/time';
import { keysOf, type Tone } from '../ui/vocabulary';

const TONES: Record<Suppression['kind'], Tone> = { gone: 'bad', suspect: 'warn', optOut: 'plain' };

export const SUPPRESSION_COLUMNS: Column<Suppression>[] = [
  {
    title: 'Address',
    kind: 'wide',
    cell: ({ to, erased, detail }) => (
      <>
        {erased ? 'An erased address' : <AddressLink to={to} />}
        {detail && <small className="clipped">{detail}</small>}
      </>
    ),
  },
  {
    title: 'Kind',
    cell: ({ kind }) => <Badge tone={TONES[kind]}>{kind === 'optOut' ? 'opted out' : kind}</Badge>,
  },
  {
    title: 'Provider',
    cell: ({ provider, group, category, topic }) => (
      <>
        {provider}
        {group && <small className="clipped">{group}</small>}
        {category && <small className="clipped">Category {category}</small>}
        {topic && <small className="clipped">Topic {topic}</small>}
      </>
    ),
  },
  { title: 'Since', cell: ({ createdAt }) => <Time at={createdAt} /> },
  { title: 'Ends', cell: ({ until }) => <Time at={until} /> },
  { title: 'Actions', kind: 'action', cell: (suppression) => <Restore {...suppression} /> },
];

export const suppressionKey = (row: Suppression) =>
  JSON.stringify([row.provider, row.group, row.category, row.topic, row.subscription, row.to]);

export function SuppressionsPage() {
  const filters: Filter[] = [
    { name: 'to', label: 'Address' },
    { name: 'provider', label: 'Provider', options: useProviderNames() },
    { name: 'kind', label: 'Kind', options: keysOf(TONES) },
  ];
  const { values, isFiltered, query } = useFilters(filters);
  const suppressions = useRead<Page<Suppression>>('v1/suppressions', query);
  const { provider, to, kind } = values;
  return (
    <>
      <PageHeader title="Suppressions" about="Addresses that Gatun skips: dead, in doubt, or opted out.">
        {provider && !to && !kind && <RestoreAll provider={provider} />}
        <RefreshButton />
      </PageHeader>
      <Filters filters={filters} />
      <PagedTable
        query={suppressions}
        columns={SUPPRESSION_COLUMNS}
        keyOf={suppressionKey}
        empty={
          isFiltered ? (
            <Empty title="No suppression matches" Icon={SearchX}>
              An address must match exactly.
            </Empty>
          ) : (
            <Empty title="No address is suppressed" Icon={Ban}>
              One is listed here when a provider says that it is dead, or its owner opts out.
            </Empty>
          )
        }
      />
    </>
  );
}

async function restore(target: object): Promise<string> {
  const { restored } = await change<{ restored: number }>('v1/suppressions/restore', target);
  return `Restored ${counted(restored, 'address', 'addresses')}.`;
}

function Restore({ provider, to, kind, group, category, topic, subscription }: Suppression) {
  const narrowing = { group: group ?? null, category, topic, subscription };
  return (
    <Action
      label="Restore"
      Icon={Undo2}
      className="small"
      question="Send to this address again?"
      perform={({ optedIn }) => restore({ provider, to, ...narrowing, optedIn: Boolean(optedIn) })}
    >
      <blockquote>{to}</blockquote>
      {kind === 'optOut' ? (
        <label className="check">
          <input type="checkbox" name="optedIn" required />
          This person opted out, and has asked to get messages again.
        </label>
      ) : (
        <p>It gets back the subscriptions that it had.</p>
      )}
    </Action>
  );
}

function RestoreAll({ provider }: { provider: string }) {
  return (
    <Action
      label="Restore all"
      Icon={Undo2}
      question={`Restore every address on ${provider}?`}
      perform={() => restore({ provider })}
    >
      <p>Dead and suspect addresses are sent to again, with the subscriptions they had. Opt-outs stay.</p>
    </Action>
  );
}
