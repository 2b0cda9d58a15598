import { Pause as PauseIcon } from 'lucide-react';
import { useRef } from 'react';
import { change } from '../api/queries';
import type { Hold, HoldScope } from '../api/types';
import { useProviderNames, useView } from '../shell/view';
import { Action } from '../ui/action';
import { Choice, Field } from '../ui/forms';
import { useShortcut } from '../ui/shortcut';
import { LANES } from '../ui/vocabulary';
import { Resume } from './resume';
import { describeScope, findPause } from './scope';

async function pause(fields: object): Promise<string> {
  const hold = await change<Hold>('v1/pause', fields);
  return `Paused ${describeScope(hold.scope)}.`;
}

const LANE = <Choice name="lane" label="Lane" any="All lanes, urgent too" options={LANES} />;

const REASON = (
  <>
    <Field label="Reason">
      <input name="reason" placeholder="For whoever looks next" autoComplete="off" />
    </Field>
    <p className="hint">
      Messages are still accepted and wait, though they can expire. The pause outlives restarts and deploys,
      until someone resumes it.
    </p>
  </>
);

/** The button in the toolbar. */
export function PauseAnything() {
  const button = useRef<HTMLButtonElement>(null);
  const providers = useProviderNames();
  useShortcut('p', () => button.current?.click());
  return (
    <Action
      ref={button}
      label="Pause"
      Icon={PauseIcon}
      className="strong"
      question="Pause sending?"
      perform={pause}
    >
      <Choice name="provider" label="Provider" any="All providers" options={providers} />
      {LANE}
      {REASON}
    </Action>
  );
}

interface PauseSwitchProps {
  scope: HoldScope;
  label?: string;
  className?: string;
}

/** Pauses one thing, or resumes it if it is paused. */
export function PauseSwitch(props: PauseSwitchProps) {
  const paused = findPause(useView().status.holds, props.scope);
  return paused ? <Resume hold={paused} className={props.className} /> : <Pause {...props} />;
}

/** For a page that shows the card of a pause, which has its own Resume. */
export function Pause({ scope, label = 'Pause', className }: PauseSwitchProps) {
  if (findPause(useView().status.holds, scope)) return null;
  return (
    <Action
      label={label}
      Icon={PauseIcon}
      className={className}
      question={`Pause ${describeScope(scope)}?`}
      perform={(fields) => pause({ ...scope, ...fields })}
    >
      {scope.provider && LANE}
      {REASON}
    </Action>
  );
}
