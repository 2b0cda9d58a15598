import type { ProviderStatus } from '../api/types';
import { links } from '../shell/location';
import { useView } from '../shell/view';
import { formatCount } from '../ui/format';
import { PageHeader } from '../ui/parts';
import { type Column, Table } from '../ui/table';
import { None } from '../ui/time';

type Row = ProviderStatus & { name: string };

const COLUMNS: Column<Row>[] = [
  { title: 'Provider', kind: 'lead', cell: ({ name }) => <a href={links.provider(name)}>{name}</a> },
  { title: 'Type', cell: ({ type }) => type },
  {
    title: 'Limit',
    cell: ({ limits, configuredLimits }) => (
      <>
        {limits.map(({ limit }) => limit).join(', ') || <None />}
        {configuredLimits && <small>overridden</small>}
      </>
    ),
  },
  { title: 'Waiting', kind: 'number', cell: ({ counts }) => formatCount(counts.waiting) },
  {
    title: 'Groups down',
    kind: 'number',
    cell: ({ name, groupsDown }) =>
      groupsDown ? (
        <a href={links.provider(name, { by: 'stops' })}>{formatCount(groupsDown.count)}</a>
      ) : (
        <None />
      ),
  },
];

export function ProvidersPage() {
  const rows = Object.entries(useView().status.providers).map(([name, provider]) => ({ name, ...provider }));
  return (
    <>
      <PageHeader
        title="Providers"
        about="Open one for its limit, and for the groups that it has trouble with."
      />
      <Table rows={rows} columns={COLUMNS} keyOf={({ name }) => name} none="The config has no provider." />
    </>
  );
}
