import { useState } from 'react';
import type { RunView } from '../api/types';
import { linkToId, useLocation } from '../shell/location';
import { useNow } from '../shell/view';
import { counted, formatDuration } from '../ui/format';
import { Panel } from '../ui/parts';
import { Time } from '../ui/time';
import { STEP_TONES } from '../ui/vocabulary';
import { itemOf } from './items';
import { RetryFrom } from './retry';
import './timeline.css';

/** A loop can take thousands of steps, and the latest say where the run stands. */
const STEPS_AT_FIRST = 100;

/** Each step as a bar on the run's own span of time. */
export function Timeline({ id, state, steps: all, createdAt, finishedAt }: RunView) {
  const {
    params: { item },
    linkWith,
  } = useLocation();
  const steps = item === undefined ? all : all.filter((step) => itemOf(step) === item);
  const mayRetry = state === 'failed' || state === 'parked';
  const [showsAll, setShowsAll] = useState(false);
  const now = useNow();
  const hidden = showsAll ? 0 : Math.max(0, steps.length - STEPS_AT_FIRST);
  const start = Date.parse((hidden > 0 && steps[hidden]?.startedAt) || createdAt);
  const end = finishedAt ? Date.parse(finishedAt) : now;
  const share = (time: number) => `${Math.min(100, (100 * time) / Math.max(1, end - start))}%`;

  const showAll = hidden > 0 && (
    <button type="button" className="button small" onClick={() => setShowsAll(true)}>
      Show {counted(hidden, 'earlier step')}
    </button>
  );
  const otherItems = item !== undefined && (
    <a className="button small" href={linkWith({ item: undefined })}>
      Show every item’s
    </a>
  );
  return (
    <Panel
      title={item === undefined ? 'Steps' : `Steps of ${item}`}
      action={
        <div className="actions">
          {showAll}
          {otherItems}
        </div>
      }
    >
      {steps.length === 0 ? (
        <p className="card hint">It has taken no step.</p>
      ) : (
        <ol className={`card timeline ${mayRetry ? 'with-retry' : ''}`}>
          {steps.slice(hidden).map((step, index) => {
            const from = Date.parse(step.startedAt);
            const length = Math.max(0, (step.finishedAt ? Date.parse(step.finishedAt) : end) - from);
            return (
              <li key={hidden + index} className={STEP_TONES[step.state]}>
                <p>
                  <span className="hint">{step.kind}</span>
                  <a className="clipped" title={step.name} href={step.targetId && linkToId(step.targetId)}>
                    {[...(step.item ?? []), step.name].join(' / ')}
                  </a>
                </p>
                <div className="track" aria-hidden>
                  <span style={{ left: share(from - start), width: share(length) }} />
                </div>
                <span className="hint">
                  {step.replaced && step.state === 'completed' && 'replaced · '}
                  {step.state !== 'completed' && `${step.state} · `}
                  {formatDuration(length)}
                </span>
                {mayRetry && !step.replaced && step.kind !== 'each' && <RetryFrom id={id} step={step} />}
                {step.until && (
                  <small>
                    Until <Time at={step.until} exact />
                  </small>
                )}
                {step.error && <small>{step.error}</small>}
              </li>
            );
          })}
        </ol>
      )}
    </Panel>
  );
}
