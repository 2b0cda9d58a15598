import type { Subscription } from '../api/types';
import { links, linkToId } from '../shell/location';
import { Badge } from '../ui/parts';
import type { Column } from '../ui/table';
import { Time } from '../ui/time';
import type { Tone } from '../ui/vocabulary';

export const SUBSCRIPTION_STATES: Record<Subscription['state'], { name: string; tone: Tone }> = {
  active: { name: 'active', tone: 'good' },
  disabled: { name: 'disabled', tone: 'warn' },
  gone: { name: 'gone', tone: 'bad' },
  optedOut: { name: 'opted out', tone: 'plain' },
};

export function SubscriptionState({ state }: Pick<Subscription, 'state'>) {
  return <Badge tone={SUBSCRIPTION_STATES[state].tone}>{SUBSCRIPTION_STATES[state].name}</Badge>;
}

export const SUBSCRIPTION_COLUMNS: Column<Subscription>[] = [
  {
    title: 'Address',
    kind: 'wide',
    cell: ({ id, to, owner, filter, reason }) => (
      <>
        <a className="clipped" title={to} href={linkToId(id)}>
          {to ?? id}
        </a>
        {owner && <small>Owned by {owner}</small>}
        {filter && <small className="code">{JSON.stringify(filter)}</small>}
        {reason && <small>{reason}</small>}
      </>
    ),
  },
  { title: 'State', cell: ({ state }) => <SubscriptionState state={state} /> },
  { title: 'Topic', cell: ({ topic }) => <a href={links.topic(topic)}>{topic}</a> },
  { title: 'Provider', cell: ({ provider }) => provider },
  { title: 'Cohort', cell: ({ cohort }) => cohort },
  { title: 'Subscribed', kind: 'number', cell: ({ createdAt }) => <Time at={createdAt} /> },
];
