import { Megaphone } from 'lucide-react';
import { useRead } from '../api/queries';
import type { Page, Publication } from '../api/types';
import { links } from '../shell/location';
import { Filters, useFilters } from '../ui/forms';
import { IdLink, LaneTag, PageHeader } from '../ui/parts';
import { Empty } from '../ui/states';
import { type Column, PagedTable } from '../ui/table';
import { Time } from '../ui/time';
import { Progress, PublicationState } from './progress';

export const PUBLICATION_COLUMNS: Column<Publication>[] = [
  { title: 'Publication', kind: 'lead', cell: ({ id }) => <IdLink id={id} /> },
  {
    title: 'State',
    cell: (publication) => (
      <>
        <PublicationState {...publication} />
        {publication.dueAt && (
          <small>
            due <Time at={publication.dueAt} />
          </small>
        )}
      </>
    ),
  },
  { title: 'Topic', cell: ({ topic }) => <a href={links.topic(topic)}>{topic}</a> },
  { title: 'Lane', cell: ({ lane }) => <LaneTag lane={lane} /> },
  { title: 'Progress', kind: 'wide', cell: (publication) => <Progress {...publication} /> },
  { title: 'Published', kind: 'number', cell: ({ createdAt }) => <Time at={createdAt} /> },
];

export const NO_PUBLICATIONS = (
  <Empty title="Nothing has been published" Icon={Megaphone}>
    Publish with <code>gatun publish</code>, and follow its progress here.
  </Empty>
);

const FILTERS = [{ name: 'topic', label: 'Topic' }];

export function PublicationsPage() {
  const query = useRead<Page<Publication>>('v1/publications', useFilters(FILTERS).query, { live: true });
  return (
    <>
      <PageHeader title="Publications" about="Each publish to a topic, and how far it has come." />
      <Filters filters={FILTERS} />
      <PagedTable
        query={query}
        columns={PUBLICATION_COLUMNS}
        keyOf={({ id }) => id}
        empty={NO_PUBLICATIONS}
      />
    </>
  );
}
