import { Hand } from 'lucide-react';
import { useRead } from '../api/queries';
import type { Hold, Page } from '../api/types';
import { links, linkToId, useLocation } from '../shell/location';
import { between, formatDuration } from '../ui/format';
import { Badge, PageHeader } from '../ui/parts';
import { Empty } from '../ui/states';
import { type Column, PagedTable } from '../ui/table';
import { Time } from '../ui/time';
import { Resume } from './resume';
import { isByPerson, scopeAsSubject } from './scope';

const COLUMNS: Column<Hold>[] = [
  {
    title: 'Scope',
    kind: 'lead',
    cell: ({ scope }) => (
      <a
        href={
          scope.publication
            ? linkToId(scope.publication)
            : scope.provider && scope.group && links.group(scope.provider, scope.group)
        }
      >
        {scopeAsSubject(scope)}
      </a>
    ),
  },
  {
    title: 'State',
    cell: (hold) =>
      hold.releasedAt ? (
        <Badge tone="plain">lifted</Badge>
      ) : (
        <Badge tone={isByPerson(hold) ? 'warn' : 'bad'}>in force</Badge>
      ),
  },
  { title: 'Reason', kind: 'wide', cell: (hold) => hold.reason },
  {
    title: 'Placed',
    cell: (hold) => (
      <>
        <Time at={hold.createdAt} />
        <small>by {isByPerson(hold) ? hold.author : `Gatun (${hold.kind})`}</small>
      </>
    ),
  },
  {
    title: 'Lifted',
    cell: (hold) =>
      hold.releasedAt ? (
        <>
          after {formatDuration(between(hold.createdAt, hold.releasedAt))}
          <small>by {hold.releasedBy}</small>
        </>
      ) : (
        <Resume hold={hold} className="small" />
      ),
  },
];

export function HoldsPage() {
  const { params, linkWith } = useLocation();
  const { active, cursor } = params;
  const query = useRead<Page<Hold>>('v1/holds', { active, cursor }, { live: true });
  return (
    <>
      <PageHeader title="Holds" about="Each stop that a person or a guard has placed.">
        <a className="button" href={linkWith({ active: !active })}>
          {active ? 'Show lifted holds too' : 'Show only those in force'}
        </a>
      </PageHeader>
      <PagedTable
        query={query}
        columns={COLUMNS}
        keyOf={({ id }) => id}
        empty={
          <Empty title={active ? 'No hold is in force' : 'Nothing has been held'} Icon={Hand}>
            A hold appears when someone pauses, or when Gatun stops a mass failure.
          </Empty>
        }
      />
    </>
  );
}
