import { useRead } from '../api/queries';
import type { Page, Publication } from '../api/types';
import type { Values } from '../ui/forms';
import { Panel } from '../ui/parts';
import { Table } from '../ui/table';
import { PUBLICATION_COLUMNS } from './publications-page';

/** The publications whose subscribers count as waiting under these filters, and have no message yet. */
export function usePendingPublications({ state, provider, lane, ...others }: Values): Publication[] {
  const { publicationId, ...narrower } = others;
  const enabled = state === 'waiting' && Object.keys(narrower).length === 0;
  const { data } = useRead<Page<Publication>>(
    'v1/publications',
    { pending: true, provider, lane },
    { enabled },
  );
  return (enabled && data?.items.filter(({ id }) => id === (publicationId ?? id))) || [];
}

export function PendingPublications({ publications }: { publications: Publication[] }) {
  if (publications.length === 0) return null;
  return (
    <Panel title="Publications with subscribers still to reach">
      <Table rows={publications} columns={PUBLICATION_COLUMNS} keyOf={({ id }) => id} />
    </Panel>
  );
}
