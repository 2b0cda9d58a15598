import { useState } from 'react';
import type { StepView } from '../api/types';
import { useLocation } from '../shell/location';
import { counted, formatCount } from '../ui/format';
import { Badge, Panel } from '../ui/parts';
import { type Column, Table } from '../ui/table';
import { Time } from '../ui/time';
import { STEP_TONES } from '../ui/vocabulary';

const ITEMS_AT_FIRST = 10;
const WORST_FIRST: StepView['state'][] = ['failed', 'waiting', 'completed'];

interface Item {
  name: string;
  steps: number;
  /** One that waits, if any does, and else its latest. */
  standsAt: StepView;
}

export function itemOf({ item }: StepView): string | undefined {
  return item?.join(' / ');
}

function itemsOf(steps: StepView[]): Item[] {
  const items = new Map<string, Item>();
  for (const step of steps) {
    const name = itemOf(step);
    if (name === undefined || (step.replaced && items.has(name))) continue;
    const { steps = 0, standsAt = step } = items.get(name) ?? {};
    items.set(name, {
      name,
      steps: steps + Number(!step.replaced),
      standsAt: standsAt.state === 'waiting' ? standsAt : step,
    });
  }
  const rank = ({ standsAt }: Item) => WORST_FIRST.indexOf(standsAt.state);
  return [...items.values()].sort((a, b) => rank(a) - rank(b));
}

/** The items of a run's `each` loops that have taken a step, those in trouble first. */
export function Items({ steps }: { steps: StepView[] }) {
  const [showsAll, setShowsAll] = useState(false);
  const { linkWith } = useLocation();
  const items = itemsOf(steps);
  if (items.length === 0) return null;

  const columns: Column<Item>[] = [
    { title: 'Item', kind: 'lead', cell: ({ name }) => <a href={linkWith({ item: name })}>{name}</a> },
    {
      title: 'Latest step',
      kind: 'wide',
      cell: ({ standsAt: { kind, name, error } }) => (
        <>
          <span className="clipped">
            <span className="hint">{kind}</span> {name}
          </span>
          {error && <small>{error}</small>}
        </>
      ),
    },
    { title: 'State', cell: ({ standsAt: { state } }) => <Badge tone={STEP_TONES[state]}>{state}</Badge> },
    { title: 'Until', cell: ({ standsAt }) => <Time at={standsAt.until} /> },
    { title: 'Steps', kind: 'number', cell: ({ steps }) => formatCount(steps) },
  ];
  const shown = showsAll ? items : items.slice(0, ITEMS_AT_FIRST);
  const showAll = shown.length < items.length && (
    <button type="button" className="button small" onClick={() => setShowsAll(true)}>
      Show all {counted(items.length, 'item')}
    </button>
  );
  return (
    <Panel title="Items" action={showAll}>
      <Table rows={shown} columns={columns} keyOf={({ name }) => name} />
    </Panel>
  );
}
