import { useSyncExternalStore } from 'react';
import { useNow } from '../shell/view';
import { formatDuration } from './format';

const local = new Intl.DateTimeFormat(undefined, {
  dateStyle: 'medium',
  timeStyle: 'long',
  hourCycle: 'h23',
});
/** The clock moves once for each poll, so a smaller difference could have either sign. */
const MOMENT = 2500;

const switches = new EventTarget();
let areAllExact = false;

export function switchTimes(): void {
  areAllExact = !areAllExact;
  switches.dispatchEvent(new Event('change'));
}

function subscribe(onChange: () => void) {
  switches.addEventListener('change', onChange);
  return () => switches.removeEventListener('change', onChange);
}

/** How long ago or from now, or with `exact` the local time. A phone has no hover, so a tap makes all of them exact. */
export function Time({ at, exact }: { at?: string; exact?: boolean }) {
  const now = useNow();
  const isExact = useSyncExternalStore(subscribe, () => areAllExact) || exact;
  if (!at) return <None />;
  const ahead = Date.parse(at) - now;
  const span = formatDuration(Math.abs(ahead));
  const relative = Math.abs(ahead) < MOMENT ? 'now' : ahead > 0 ? `in ${span}` : `${span} ago`;
  const absolute = local.format(new Date(at));
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: keyboards have the button beside the key's name
    <time
      dateTime={at}
      title={isExact ? at : absolute}
      className={isExact ? 'exact' : undefined}
      onClick={exact ? undefined : switchTimes}
    >
      {isExact ? absolute : relative}
    </time>
  );
}

export function None() {
  return <span className="none">–</span>;
}
