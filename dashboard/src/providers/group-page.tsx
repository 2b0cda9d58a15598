import { SlidersHorizontal } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { GroupStatus } from '../api/types';
import { path } from '../api/url';
import { Pause } from '../holds/pause';
import { links } from '../shell/location';
import { Action } from '../ui/action';
import { formatCount } from '../ui/format';
import { Field, type Values } from '../ui/forms';
import { Facts, PageHeader } from '../ui/parts';
import { Loaded } from '../ui/states';
import { Time } from '../ui/time';
import { GroupBadges, GroupProblems } from './group-state';
import { LimitField, LimitPanel, limitsIn } from './limit-panel';

export function GroupPage({ id: provider, part: group }: { id: string; part: string }) {
  const query = useRead<GroupStatus>(path`v1/providers/${provider}/groups/${group}/status`, undefined, {
    live: true,
  });
  const isPaused = query.data?.holds.some(
    ({ kind, scope }) =>
      kind === 'pause' && Object.keys(scope).every((field) => field === 'provider' || field === 'group'),
  );
  return (
    <>
      <PageHeader
        back={{ href: links.provider(provider), title: provider }}
        title={
          <>
            <span className="address">{group}</span> {query.data && <GroupBadges {...query.data} />}
          </>
        }
        about={`A group on ${provider}`}
      >
        <a className="button" href={links.messages({ provider, group })}>
          See messages
        </a>
        {isPaused === false && <Pause scope={{ provider, group }} label="Pause group" />}
      </PageHeader>
      <Loaded query={query}>{(status) => <Details {...status} />}</Loaded>
    </>
  );
}

const limitsOf = ({ override }: GroupStatus) => override?.limit as string[] | undefined;

function Details(status: GroupStatus) {
  const { provider, group, oldestDueAt, limits, configuredLimits, learnedRate, concurrency, ordered } =
    status;
  const count = (state: 'waiting' | 'failed') => (
    <a href={links.messages({ provider, group, state })}>{formatCount(status[state])}</a>
  );
  return (
    <>
      <GroupProblems {...status} />
      <Facts
        className="card figures"
        facts={{
          Waiting: count('waiting'),
          'Oldest due': <Time at={oldestDueAt} />,
          Failed: count('failed'),
        }}
      />
      <LimitPanel
        limits={limits}
        stated={configuredLimits}
        overridden={limitsOf(status)}
        learnedRate={learnedRate}
        concurrency={ordered ? 'One at a time, in order' : concurrency}
      >
        <SetLimit {...status} />
      </LimitPanel>
    </>
  );
}

function SetLimit(status: GroupStatus) {
  const { provider, group, override } = status;
  async function set({ limit, concurrency }: Values) {
    // The API replaces the whole override, so what the dialog does not show is sent as it is.
    const settings = {
      ...override,
      limit: limitsIn(limit),
      concurrency: concurrency ? Number(concurrency) : undefined,
    };
    await change(path`v1/providers/${provider}/groups/${group}`, settings, 'PUT');
    return limit ? `The group is limited to ${limit}.` : 'The group has the config’s limit.';
  }
  return (
    <Action
      label="Set limit"
      Icon={SlidersHorizontal}
      className="small"
      question={`Set the limit of “${group}”?`}
      perform={set}
    >
      <LimitField limits={limitsOf(status)} />
      <Field label="Calls under way at once">
        <input name="concurrency" type="number" min={1} defaultValue={override?.concurrency} />
      </Field>
      <p className="hint">Other groups are not slowed. Leave a field empty for the config’s.</p>
    </Action>
  );
}
