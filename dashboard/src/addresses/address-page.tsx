import { Search } from 'lucide-react';
import { useRead } from '../api/queries';
import type { AddressStatus } from '../api/types';
import { SUBSCRIPTION_COLUMNS } from '../endpoints/subscriptions';
import { MESSAGE_COLUMNS } from '../messages/messages-page';
import { links, useLocation } from '../shell/location';
import { SUPPRESSION_COLUMNS, suppressionKey } from '../suppressions/suppressions-page';
import { PUBLICATION_COLUMNS } from '../topics/publications-page';
import { PageHeader, Panel } from '../ui/parts';
import { Empty, Loaded } from '../ui/states';
import { type Column, RefreshButton, Table } from '../ui/table';
import { None } from '../ui/time';
import { CAUSES } from '../ui/vocabulary';

type Message = AddressStatus['messages']['items'][number];

export function AddressPage() {
  const { to } = useLocation().params;
  if (to) return <Address to={to} />;
  return (
    <Empty title="Which address?" Icon={Search}>
      Type it in the search at the top.
    </Empty>
  );
}

function Address({ to }: { to: string }) {
  const query = useRead<AddressStatus>('v1/status/address', { to });
  return (
    <>
      <PageHeader
        title={<span className="address">{to}</span>}
        about="All that bears on what this address gets, on every provider."
      >
        <RefreshButton />
      </PageHeader>
      <Loaded query={query}>{(status) => <Findings {...status} />}</Loaded>
    </>
  );
}

const byId = ({ id }: { id: string }) => id;

/** What stops it comes first. */
function Findings({ to, messages, subscriptions, suppressions, publications }: AddressStatus) {
  const seeAll = (next: string | undefined, href: string) => next && <a href={href}>See all</a>;
  const why: Column<Message> = {
    title: 'Why',
    kind: 'wide',
    cell: (message) => <Why {...message} sought={to} />,
  };
  return (
    <>
      <Panel title="Suppressions and opt-outs" action={seeAll(suppressions.next, links.suppressions({ to }))}>
        <Table
          rows={suppressions.items}
          columns={SUPPRESSION_COLUMNS}
          keyOf={suppressionKey}
          none="It is not suppressed, and has not opted out."
        />
      </Panel>
      {publications.length > 0 && (
        <Panel title="Publications that have yet to reach it">
          <Table rows={publications} columns={PUBLICATION_COLUMNS} keyOf={byId} />
        </Panel>
      )}
      <Panel title="Messages" action={seeAll(messages.next, links.messages({ to }))}>
        <Table
          rows={messages.items}
          columns={MESSAGE_COLUMNS.map((column) => (column.title === 'To' ? why : column))}
          keyOf={byId}
          none="No message matches. Finished messages are removed after a while: by default 7 days, or 30 if they failed."
        />
      </Panel>
      <Panel title="Subscriptions" action={seeAll(subscriptions.next, links.endpoints({ to }))}>
        <Table
          rows={subscriptions.items}
          columns={SUBSCRIPTION_COLUMNS}
          keyOf={byId}
          none="It has no subscription."
        />
      </Panel>
    </>
  );
}

function Why({ sought, to, waitingFor, cause, detail }: Message & { sought: string }) {
  const reason = waitingFor?.detail ?? detail ?? (cause && CAUSES[cause]);
  const isElsewhere = to !== undefined && to !== sought;
  if (!reason && !isElsewhere) return <None />;
  return (
    <>
      {reason}
      {isElsewhere && (
        <small>
          Addressed to <a href={links.address(to)}>{to}</a>
        </small>
      )}
    </>
  );
}
