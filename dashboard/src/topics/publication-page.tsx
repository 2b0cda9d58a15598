import { X } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { CohortProgress, Publication } from '../api/types';
import { path } from '../api/url';
import { HoldsOn } from '../holds/holds-on';
import { Pause } from '../holds/pause';
import { WaitCard } from '../holds/wait-card';
import { links } from '../shell/location';
import { useView } from '../shell/view';
import { Action } from '../ui/action';
import { counted, formatCount } from '../ui/format';
import { Badge, Facts, LaneTag, PageHeader, Panel } from '../ui/parts';
import { Loaded } from '../ui/states';
import type { Column } from '../ui/table';
import { None, Time } from '../ui/time';
import { CohortTable } from './cohort-table';
import { Progress, PublicationState } from './progress';

const CANARY_TONES = { sampling: 'busy', passed: 'good', held: 'bad' } as const;

const COHORT_COLUMNS: Column<CohortProgress>[] = [
  {
    title: 'Canary',
    cell: ({ canary: { state, sent, failed } }) =>
      state === 'none' ? (
        <None />
      ) : (
        <>
          <Badge tone={CANARY_TONES[state]}>{state}</Badge>
          <small>
            {formatCount(failed)} of {formatCount(sent + failed)} failed
          </small>
        </>
      ),
  },
  { title: 'Progress', kind: 'wide', cell: (cohort) => <Progress {...cohort} /> },
];

export function PublicationPage({ id }: { id: string }) {
  const query = useRead<Publication>(path`v1/publications/${id}`, undefined, { live: true });
  const publication = query.data;
  return (
    <>
      <PageHeader
        back={{ href: '#/publications', title: 'Publications' }}
        title={
          <>
            <span className="code">{id}</span> {publication && <PublicationState {...publication} />}
          </>
        }
      >
        {publication && ['scheduled', 'sending', 'held'].includes(publication.state) && (
          <>
            <Pause scope={{ publication: id }} label="Pause publication" />
            <Cancel {...publication} />
          </>
        )}
      </PageHeader>
      <HoldsOn field="publication" value={id} />
      {publication && <Wait {...publication} />}
      <Loaded query={query}>{(loaded) => <Details {...loaded} />}</Loaded>
    </>
  );
}

function Wait({ id, waitingFor }: Publication) {
  const isShown = useView().status.holds.some(
    (hold) => hold.id === waitingFor?.holdId && hold.scope.publication === id,
  );
  return waitingFor && !isShown && <WaitCard provider={waitingFor.provider} waitingFor={waitingFor} />;
}

function Cancel({ id, counts }: Publication) {
  const cancel = () => change(path`v1/publications/${id}/cancel`).then(() => 'Cancelled the rest of it.');
  return (
    <Action
      label="Cancel the rest"
      Icon={X}
      question="Cancel the rest of this publication?"
      destructive
      perform={cancel}
    >
      <p>
        About {counted(counts.waiting, 'subscriber')} will never get it. This cannot be undone. To stop it for
        now, pause instead.
      </p>
    </Action>
  );
}

function Details(publication: Publication) {
  const { id, topic, lane, createdAt, expiresAt, estimatedFinishAt, cancelledBy, counts, cohorts } =
    publication;
  const count = (state: 'sent' | 'failed') => (
    <a href={links.messages({ publicationId: id, state })}>{formatCount(counts[state])}</a>
  );
  return (
    <>
      <section className="card stack" aria-label="Progress">
        <Facts
          className="figures"
          facts={{
            Sent: count('sent'),
            Failed: count('failed'),
            Waiting: formatCount(counts.waiting),
            Finishes: <Time at={estimatedFinishAt} />,
          }}
        />
        <Progress {...publication} />
      </section>
      <Facts
        facts={{
          Topic: <a href={links.topic(topic)}>{topic}</a>,
          Lane: <LaneTag lane={lane} />,
          Published: <Time at={createdAt} exact />,
          'Cancelled by': cancelledBy,
          Deadline: expiresAt && <Time at={expiresAt} exact />,
        }}
      />
      <Panel title="Cohorts">
        {cohorts.length > 0 ? (
          <CohortTable rows={cohorts} columns={COHORT_COLUMNS} />
        ) : (
          <p className="card hint">The topic had no subscribers.</p>
        )}
      </Panel>
    </>
  );
}
