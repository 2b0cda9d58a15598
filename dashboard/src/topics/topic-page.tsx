import { useRead } from '../api/queries';
import type { Page, Publication, Subscription, TopicSummary } from '../api/types';
import { path, withParams } from '../api/url';
import { SUBSCRIPTION_COLUMNS } from '../endpoints/subscriptions';
import { HoldsOn } from '../holds/holds-on';
import { Pause } from '../holds/pause';
import { useLocation } from '../shell/location';
import { counted, formatCount } from '../ui/format';
import { PageHeader, Panel } from '../ui/parts';
import { Loaded } from '../ui/states';
import { type Column, PagedTable, Table } from '../ui/table';
import { CohortTable } from './cohort-table';
import { NO_PUBLICATIONS, PUBLICATION_COLUMNS } from './publications-page';

const COHORT_COLUMNS: Column<TopicSummary['cohorts'][number]>[] = [
  { title: 'Subscribers', kind: 'number', cell: ({ size }) => formatCount(size) },
];

export function TopicPage({ id: name }: { id: string }) {
  const topic = useRead<TopicSummary>(path`v1/topics/${name}`);
  return (
    <>
      <PageHeader
        back={{ href: '#/topics', title: 'Topics' }}
        title={name}
        about={topic.data && counted(topic.data.subscribers, 'subscriber')}
      >
        {topic.data && <Pause scope={{ topic: name }} label="Pause topic" />}
      </PageHeader>
      <HoldsOn field="topic" value={name} />
      <Loaded query={topic}>
        {({ cohorts }) => (
          <>
            <LatestPublications topic={name} />
            {cohorts.length > 0 && (
              <Panel title="Cohorts">
                <CohortTable rows={cohorts} columns={COHORT_COLUMNS} />
              </Panel>
            )}
            <Subscriptions topic={name} />
          </>
        )}
      </Loaded>
    </>
  );
}

function LatestPublications({ topic }: { topic: string }) {
  const query = useRead<Page<Publication>>('v1/publications', { topic, limit: 5 }, { live: true });
  const columns = PUBLICATION_COLUMNS.filter(({ title }) => title !== 'Topic');
  return (
    <Panel title="Latest publications" action={<a href={withParams('#/publications', { topic })}>See all</a>}>
      <Loaded query={query}>
        {({ items }) =>
          items.length > 0 ? <Table rows={items} columns={columns} keyOf={({ id }) => id} /> : NO_PUBLICATIONS
        }
      </Loaded>
    </Panel>
  );
}

function Subscriptions({ topic }: { topic: string }) {
  const { cursor } = useLocation().params;
  const query = useRead<Page<Subscription>>('v1/subscriptions', { topic, cursor, limit: 20 });
  return (
    <Panel title="Subscriptions">
      <PagedTable
        query={query}
        columns={SUBSCRIPTION_COLUMNS.filter(({ title }) => title !== 'Topic')}
        keyOf={({ id }) => id}
        empty={<p className="card hint">Nobody is subscribed.</p>}
      />
    </Panel>
  );
}
