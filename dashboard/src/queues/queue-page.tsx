import { Undo2 } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { MessageSummary, Page, QueueStatus } from '../api/types';
import { path } from '../api/url';
import { PauseSwitch } from '../holds/pause';
import { MESSAGE_COLUMNS } from '../messages/messages-page';
import { links } from '../shell/location';
import { useView } from '../shell/view';
import { Action } from '../ui/action';
import { counted, formatCount } from '../ui/format';
import { Choice, type Values } from '../ui/forms';
import { Facts, PageHeader, Panel } from '../ui/parts';
import { Loaded } from '../ui/states';
import { Table } from '../ui/table';
import { Time } from '../ui/time';

export function QueuePage({ id: name }: { id: string }) {
  const query = useRead<QueueStatus>(path`v1/queues/${name}/status`, undefined, { live: true });
  const sources = query.data?.deadLetterOf ?? [];
  return (
    <>
      <PageHeader
        back={{ href: '#/queues', title: 'Queues' }}
        title={name}
        about={sources.length > 0 && `Dead letters of ${sources.join(', ')}`}
      >
        {query.data && (
          <>
            {sources.length > 0 && <Redrive queue={name} />}
            <a className="button" href={links.provider(name)}>
              Groups and limit
            </a>
            <PauseSwitch scope={{ provider: name }} label="Pause queue" />
          </>
        )}
      </PageHeader>
      <Loaded query={query}>{(status) => <Details {...status} />}</Loaded>
    </>
  );
}

function Details({ name, ready, delayed, pulled, oldestDueAt, deadLetter }: QueueStatus) {
  return (
    <>
      <Facts
        className="card figures"
        facts={{
          Ready: formatCount(ready),
          Delayed: formatCount(delayed),
          Pulled: formatCount(pulled),
          'Oldest due': <Time at={oldestDueAt} />,
        }}
      />
      {deadLetter && (
        <Panel title="Dead letters">
          <div className={`notice with-action ${deadLetter.count > 0 ? 'warn' : 'plain'}`}>
            <p>
              <a href={links.queue(deadLetter.queue)}>{deadLetter.queue}</a> has{' '}
              {counted(deadLetter.count, 'message')}.{' '}
              <a href={links.messages({ provider: name, state: 'failed' })}>See why they failed</a>
            </p>
            {deadLetter.count > 0 && <Redrive queue={deadLetter.queue} />}
          </div>
        </Panel>
      )}
      <Waiting queue={name} />
    </>
  );
}

function Redrive({ queue }: { queue: string }) {
  const queues = Object.entries(useView().status.providers).flatMap(([name, { type }]) =>
    type === 'queue' && name !== queue ? name : [],
  );
  async function redrive({ to }: Values) {
    const { moved, left } = await change<{ moved: number; left: number }>(path`v1/queues/${queue}/redrive`, {
      to,
    });
    return `${counted(moved, 'message')} moved.${left > 0 ? ` ${formatCount(left)} had no queue to go back to.` : ''}`;
  }
  return (
    <Action label="Redrive" Icon={Undo2} className="primary" question={`Redrive ${queue}?`} perform={redrive}>
      <Choice name="to" label="Move its messages to" any="The queue in which each failed" options={queues} />
      <p className="hint">Fix the consumer first, or they will come back.</p>
    </Action>
  );
}

function Waiting({ queue }: { queue: string }) {
  const filter = { provider: queue, state: 'waiting' };
  const query = useRead<Page<MessageSummary>>('v1/messages', { ...filter, limit: 10 });
  return (
    <Panel title="Latest waiting messages" action={<a href={links.messages(filter)}>See all</a>}>
      <Loaded query={query}>
        {({ items }) => (
          <Table rows={items} columns={MESSAGE_COLUMNS} keyOf={({ id }) => id} none="Nothing waits." />
        )}
      </Loaded>
    </Panel>
  );
}
