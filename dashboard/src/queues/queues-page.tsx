import { Layers } from 'lucide-react';
import { useRead } from '../api/queries';
import type { Page, QueueStatus } from '../api/types';
import { links, useLocation } from '../shell/location';
import { formatCount } from '../ui/format';
import { PageHeader } from '../ui/parts';
import { Empty } from '../ui/states';
import { type Column, PagedTable, RefreshButton } from '../ui/table';
import { None, Time } from '../ui/time';

const COLUMNS: Column<QueueStatus>[] = [
  {
    title: 'Queue',
    kind: 'wide',
    cell: ({ name, deadLetterOf }) => (
      <>
        <a className="clipped lead" href={links.queue(name)}>
          {name}
        </a>
        {deadLetterOf.length > 0 && (
          <small className="clipped">Dead letters of {deadLetterOf.join(', ')}</small>
        )}
      </>
    ),
  },
  { title: 'Ready', kind: 'number', cell: ({ ready }) => formatCount(ready) },
  { title: 'Delayed', kind: 'number', cell: ({ delayed }) => formatCount(delayed) },
  { title: 'Pulled', kind: 'number', cell: ({ pulled }) => formatCount(pulled) },
  { title: 'Oldest due', kind: 'number', cell: ({ oldestDueAt }) => <Time at={oldestDueAt} /> },
  {
    title: 'Dead letters',
    kind: 'number',
    cell: ({ deadLetter }) =>
      deadLetter ? <a href={links.queue(deadLetter.queue)}>{formatCount(deadLetter.count)}</a> : <None />,
  },
];

export function QueuesPage() {
  const query = useRead<Page<QueueStatus>>('v1/status/queues', { cursor: useLocation().params.cursor });
  return (
    <>
      <PageHeader title="Queues" about="Providers whose consumers pull their messages.">
        <RefreshButton />
      </PageHeader>
      <PagedTable
        query={query}
        columns={COLUMNS}
        keyOf={({ name }) => name}
        empty={
          <Empty title="No queues yet" Icon={Layers}>
            Add a <code>queue()</code> to the providers of your config, or run <code>gatun queues put</code>.
          </Empty>
        }
      />
    </>
  );
}
