import { X } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { RunView } from '../api/types';
import { path } from '../api/url';
import { links } from '../shell/location';
import { Action } from '../ui/action';
import { Badge, Facts, IdLink, LaneTag, PageHeader } from '../ui/parts';
import { Payloads } from '../ui/payloads';
import { Loaded } from '../ui/states';
import { Time } from '../ui/time';
import { RUN_TONES } from '../ui/vocabulary';
import { Items } from './items';
import { Retry } from './retry';
import { Timeline } from './timeline';

export function RunPage({ id }: { id: string }) {
  const url = path`v1/runs/${id}`;
  const query = useRead<RunView>(url, undefined, { live: true });
  const state = query.data?.state;
  return (
    <>
      <PageHeader
        back={{ href: links.runs(), title: 'Runs' }}
        title={
          <>
            <span className="code">{id}</span> {state && <Badge tone={RUN_TONES[state]}>{state}</Badge>}
          </>
        }
      >
        {(state === 'failed' || state === 'parked') && <Retry id={id} />}
        {(state === 'queued' || state === 'running' || state === 'parked') && <Cancel url={url} />}
      </PageHeader>
      <Loaded query={query}>
        {(run) => (
          <>
            {run.error && <p className={`notice ${RUN_TONES[run.state]}`}>{run.error}</p>}
            {run.waitingFor && <Wait {...run.waitingFor} />}
            <Facts
              facts={{
                Workflow: <a href={links.runs({ workflow: run.workflow })}>{run.workflow}</a>,
                Lane: <LaneTag lane={run.lane} />,
                Group: run.group && <a href={links.runs({ group: run.group })}>{run.group}</a>,
                Parent: run.parentId && <IdLink id={run.parentId} />,
                Started: <Time at={run.createdAt} exact />,
                Finished: run.finishedAt && <Time at={run.finishedAt} exact />,
              }}
            />
            <Items steps={run.steps} />
            <Timeline {...run} />
            <Payloads title="Input and output" url={url} fields={{ input: 'Input', output: 'Output' }} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Wait({ reason, detail, until }: NonNullable<RunView['waitingFor']>) {
  const isStuck = reason === 'worker' || reason === 'hold';
  return (
    <p className={`notice ${isStuck ? 'warn' : 'busy'}`}>
      <strong>{isStuck ? 'It stands still:' : 'It waits for:'}</strong> {detail}.{' '}
      {reason === 'hold' && <a href="#/holds?active=true">See the holds</a>}
      {until && (
        <>
          Until <Time at={until} exact />.
        </>
      )}
    </p>
  );
}

function Cancel({ url }: { url: string }) {
  async function cancel() {
    const { cancelled } = await change<{ cancelled: boolean }>(`${url}/cancel`);
    return cancelled ? 'Cancelled.' : 'Not cancelled: it had already finished.';
  }
  return (
    <Action label="Cancel run" Icon={X} question="Cancel this run?" destructive perform={cancel}>
      <p>It takes no more steps, and what it has done stays done. This cannot be undone.</p>
    </Action>
  );
}
