import { RotateCcw } from 'lucide-react';
import { change } from '../api/queries';
import type { StepView } from '../api/types';
import { path } from '../api/url';
import { Action } from '../ui/action';

async function retry(id: string, from?: number): Promise<string> {
  const { retried, reason } = await change<{ retried: boolean; reason?: string }>(path`v1/runs/${id}/retry`, {
    from,
  });
  return retried ? 'The run goes on.' : (reason ?? 'Not retried: it is no longer failed or parked.');
}

export function Retry({ id }: { id: string }) {
  return (
    <Action
      label="Retry"
      Icon={RotateCcw}
      className="primary"
      question="Retry this run?"
      perform={() => retry(id)}
    >
      <p>It goes on from where it stopped. Calls that completed are not repeated.</p>
    </Action>
  );
}

export function RetryFrom({ id, step }: { id: string; step: StepView }) {
  return (
    <Action
      label="Retry from here"
      className="small quiet"
      question={`Retry from “${step.name}”?`}
      destructive
      perform={() => retry(id, step.number)}
    >
      <p>This step and those that followed it are made again, even the calls that completed.</p>
    </Action>
  );
}
