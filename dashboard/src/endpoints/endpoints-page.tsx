import { SearchX, Webhook } from 'lucide-react';
import { useRead } from '../api/queries';
import type { Page, Subscription } from '../api/types';
import { useProviderNames } from '../shell/view';
import { type Filter, Filters, useFilters } from '../ui/forms';
import { PageHeader } from '../ui/parts';
import { Empty } from '../ui/states';
import { PagedTable, RefreshButton } from '../ui/table';
import { keysOf } from '../ui/vocabulary';
import { SUBSCRIPTION_COLUMNS, SUBSCRIPTION_STATES } from './subscriptions';

export function EndpointsPage() {
  const filters: Filter[] = [
    { name: 'to', label: 'Address' },
    { name: 'owner', label: 'Owner' },
    { name: 'provider', label: 'Provider', options: useProviderNames() },
    { name: 'state', label: 'State', options: keysOf(SUBSCRIPTION_STATES) },
    { name: 'topic', label: 'Topic', rare: true },
  ];
  const { isFiltered, query } = useFilters(filters);
  const subscriptions = useRead<Page<Subscription>>('v1/subscriptions', query);
  return (
    <>
      <PageHeader
        title="Endpoints"
        about="Each subscription to a topic. Open one for its deliveries and their replies."
      >
        <RefreshButton />
      </PageHeader>
      <Filters filters={filters} />
      <PagedTable
        query={subscriptions}
        columns={SUBSCRIPTION_COLUMNS.filter(({ title }) => title !== 'Cohort')}
        keyOf={({ id }) => id}
        empty={
          isFiltered ? (
            <Empty title="No endpoint matches" Icon={SearchX}>
              An address or an owner must match exactly.
            </Empty>
          ) : (
            <Empty title="No endpoints yet" Icon={Webhook}>
              Add one with <code>gatun subscribe</code>.
            </Empty>
          )
        }
      />
    </>
  );
}
