import { CalendarClock } from 'lucide-react';
import { useRead } from '../api/queries';
import type { Page, ScheduleView } from '../api/types';
import { PauseSwitch } from '../holds/pause';
import { links, linkToId, useLocation } from '../shell/location';
import { Badge, LaneTag, PageHeader } from '../ui/parts';
import { Empty } from '../ui/states';
import { type Column, PagedTable } from '../ui/table';
import { Time } from '../ui/time';
import type { Tone } from '../ui/vocabulary';

const ACTIONS = {
  send: { verb: 'Sends through', link: (provider: string) => links.messages({ provider }) },
  publish: { verb: 'Publishes to', link: links.topic },
  run: { verb: 'Runs', link: (workflow: string) => links.runs({ workflow }) },
};

const STATES: Record<ScheduleView['state'], { name: string; tone: Tone }> = {
  active: { name: 'active', tone: 'good' },
  held: { name: 'held', tone: 'warn' },
  removed: { name: 'not in the config', tone: 'plain' },
  late: { name: 'no worker fires it', tone: 'bad' },
  failing: { name: 'failing', tone: 'bad' },
};

const COLUMNS: Column<ScheduleView>[] = [
  {
    title: 'Schedule',
    kind: 'lead',
    cell: ({ name, action: { kind, target }, lastError }) => (
      <>
        {name}
        <small>
          {ACTIONS[kind].verb} <a href={ACTIONS[kind].link(target)}>{target}</a>
        </small>
        {lastError && (
          <small>
            <Time at={lastError.at} />: {lastError.detail}
          </small>
        )}
      </>
    ),
  },
  {
    title: 'State',
    cell: ({ state, held }) => (
      <Badge tone={STATES[state].tone}>{held && state === 'held' ? 'paused' : STATES[state].name}</Badge>
    ),
  },
  {
    title: 'When',
    cell: ({ cron, timezone }) => (
      <>
        <span className="code">{cron}</span>
        <small>{timezone}</small>
      </>
    ),
  },
  { title: 'Lane', cell: ({ lane }) => <LaneTag lane={lane} /> },
  {
    title: 'Last',
    cell: ({ lastAt, lastId }) => (
      <a href={lastId && linkToId(lastId)}>
        <Time at={lastAt} />
      </a>
    ),
  },
  {
    title: 'Next',
    cell: ({ state, held, nextAt }) => <Time at={held || state === 'removed' ? undefined : nextAt} />,
  },
  {
    title: 'Actions',
    kind: 'action',
    cell: ({ name }) => <PauseSwitch scope={{ schedule: name }} className="small" />,
  },
];

export function SchedulesPage() {
  const { cursor } = useLocation().params;
  const query = useRead<Page<ScheduleView>>('v1/schedules', { cursor }, { live: true });
  return (
    <>
      <PageHeader title="Schedules" about="A paused schedule stays paused through restarts and deploys." />
      <PagedTable
        query={query}
        columns={COLUMNS}
        keyOf={({ name }) => name}
        empty={
          <Empty title="No schedules" Icon={CalendarClock}>
            Add one under <code>schedules</code> in your config, to send, publish or start a run on a cron
            expression.
          </Empty>
        }
      />
    </>
  );
}
