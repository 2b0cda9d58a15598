import { SlidersHorizontal } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { GroupSummary, Page } from '../api/types';
import { path } from '../api/url';
import { PauseSwitch } from '../holds/pause';
import { links, navigate, useLocation } from '../shell/location';
import { useView } from '../shell/view';
import { Action } from '../ui/action';
import { counted, formatCount } from '../ui/format';
import { Field, onSubmit } from '../ui/forms';
import { PageHeader, Panel, Tabs } from '../ui/parts';
import { Empty } from '../ui/states';
import { type Column, PagedTable, RefreshButton } from '../ui/table';
import { None } from '../ui/time';
import { keysOf } from '../ui/vocabulary';
import { GroupBadges, reasonOf } from './group-state';
import { LimitField, LimitPanel, limitsIn } from './limit-panel';

const RANKINGS = {
  backlog: {
    title: 'Backlog',
    none: 'No group has a message waiting, leaving aside those that publications have yet to make.',
  },
  failures: { title: 'Failures', none: 'No group has a failed message.' },
  stops: { title: 'Stops', none: 'No group is down, held or throttled.' },
};

export function ProviderPage({ id: name }: { id: string }) {
  const [, provider] = Object.entries(useView().status.providers).find(([each]) => each === name) ?? [];
  if (!provider) return <Empty title="There is no such provider">{name}</Empty>;
  const { type, counts, limits, configuredLimits, learnedPaces, concurrency } = provider;
  const inForce = limits.map(({ limit }) => limit);
  return (
    <>
      <PageHeader
        back={{ href: '#/providers', title: 'Providers' }}
        title={name}
        about={`${type} · ${counted(counts.waiting, 'message')} waiting`}
      >
        <PauseSwitch scope={{ provider: name }} label="Pause provider" />
        <RefreshButton />
      </PageHeader>
      <LimitPanel
        limits={limits}
        stated={configuredLimits ?? inForce}
        overridden={configuredLimits && inForce}
        learnedRate={learnedPaces.find(({ group }) => group === undefined)?.rate}
        concurrency={concurrency}
      >
        <SetLimit name={name} overridden={configuredLimits && inForce} />
      </LimitPanel>
      <Groups provider={name} />
    </>
  );
}

function SetLimit({ name, overridden }: { name: string; overridden?: string[] }) {
  async function set(limit: string[] | undefined) {
    await change(path`v1/providers/${name}/limit`, { limit: limit ?? null }, 'PUT');
    return limit ? `${name} is limited to ${limit.join(', ')}.` : `${name} has the config’s limit.`;
  }
  return (
    <Action
      label="Set limit"
      Icon={SlidersHorizontal}
      className="small"
      question={`Set the limit of ${name}?`}
      perform={({ limit }) => set(limitsIn(limit))}
    >
      <LimitField limits={overridden} />
      <p className="hint">
        It replaces the whole limit, on every worker and across deploys. Leave it empty for the config’s.
      </p>
    </Action>
  );
}

function columnsOf(provider: string): Column<GroupSummary>[] {
  return [
    {
      title: 'Group',
      kind: 'wide',
      cell: (row) => (
        <>
          <a className="clipped lead" title={row.group} href={links.group(provider, row.group)}>
            {row.group}
          </a>
          <small className="clipped">{reasonOf(row)}</small>
        </>
      ),
    },
    { title: 'Waiting', kind: 'number', cell: ({ waiting }) => formatCount(waiting) },
    { title: 'Failed', kind: 'number', cell: ({ failed }) => formatCount(failed) },
    { title: 'Stops', cell: (row) => <GroupBadges {...row} otherwise={<None />} /> },
  ];
}

function Groups({ provider }: { provider: string }) {
  const { params, linkWith } = useLocation();
  const by = keysOf(RANKINGS).find((each) => each === params.by) ?? 'backlog';
  const query = useRead<Page<GroupSummary>>(path`v1/providers/${provider}/groups`, {
    by,
    cursor: params.cursor,
    limit: 20,
  });
  const tabs = keysOf(RANKINGS).map((each) => ({
    title: RANKINGS[each].title,
    href: linkWith({ by: each }),
    isCurrent: each === by,
  }));
  return (
    <Panel title="Groups" action={<Tabs label="List groups by" tabs={tabs} />}>
      <form
        className="filters"
        onSubmit={onSubmit(({ group }) => group && navigate(links.group(provider, group)))}
      >
        <Field label="Any group, by name">
          <input name="group" type="search" autoCapitalize="none" spellCheck={false} required />
        </Field>
        <button type="submit" className="button">
          Open
        </button>
      </form>
      <PagedTable
        query={query}
        columns={columnsOf(provider)}
        keyOf={({ group }) => group}
        empty={<p className="card hint">{RANKINGS[by].none}</p>}
      />
    </Panel>
  );
}
