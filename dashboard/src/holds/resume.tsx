import { Play } from 'lucide-react';
import { hasStatus } from '../api/client';
import { change } from '../api/queries';
import type { Hold, Resumed } from '../api/types';
import { useView } from '../shell/view';
import { Action } from '../ui/action';
import { counted } from '../ui/format';
import { describeScope, isByPerson } from './scope';

/** A hold or a stop can end while its dialog is open. */
async function resume(id: string, subject: string): Promise<string> {
  const resumed = await change<Resumed>('v1/resume', { id }).catch((error) =>
    hasStatus(error, 404) ? undefined : Promise.reject(error),
  );
  if (!resumed) return 'It had been lifted already.';
  const { replayed, remaining } = resumed;
  return [
    `Resumed ${subject}.`,
    replayed > 0 ? `${counted(replayed, 'failed message')} queued again.` : '',
    remaining.length > 0 ? `${counted(remaining.length, 'other hold')} on it still in force.` : '',
  ].join(' ');
}

export function Resume({ hold, className }: { hold: Hold; className?: string }) {
  const scope = describeScope(hold.scope);
  return (
    <Action
      label="Resume"
      Icon={Play}
      className={className}
      question={`Resume ${scope}?`}
      perform={() => resume(hold.id, scope)}
    >
      <Reason opened={hold} />
      <p>
        {isByPerson(hold)
          ? 'What has been waiting goes within the limits, unless another hold covers it.'
          : 'Fix the cause first. The messages that it failed are sent again with the rest. If they still fail, Gatun holds them again.'}
      </p>
    </Action>
  );
}

/** Someone may add theirs while the dialog is open. */
function Reason({ opened }: { opened: Hold }) {
  const hold = useView().status.holds.find(({ id }) => id === opened.id) ?? opened;
  return (
    <blockquote>
      {isByPerson(hold) && `Paused by ${hold.author}: `}
      {hold.reason}
    </blockquote>
  );
}

/** Ends an outage or a rest. */
export function EndStop({ id, provider, detail }: Record<'id' | 'provider' | 'detail', string>) {
  return (
    <Action
      label="Resume"
      Icon={Play}
      className="primary"
      question={`Call ${provider} again now?`}
      perform={() => resume(id, provider)}
    >
      <blockquote>{detail}</blockquote>
      <p>
        Gatun would go on by itself. A provider that has asked for a wait may block those who cut it short.
      </p>
    </Action>
  );
}
