import { Play } from 'lucide-react';
import type { ReactNode } from 'react';
import { change } from '../api/queries';
import type { GroupStatus, GroupSummary, Stop } from '../api/types';
import { isByPerson } from '../holds/scope';
import { ProblemCard } from '../overview/problem-card';
import { holdProblem } from '../overview/problems';
import { Action } from '../ui/action';
import { Badge } from '../ui/parts';
import { Time } from '../ui/time';
import type { Tone } from '../ui/vocabulary';

const STOPS: Record<Stop['kind'], [name: string, tone: Tone]> = {
  breaker: ['down', 'bad'],
  misconfigured: ['refused', 'bad'],
  throttled: ['throttled', 'warn'],
};

/** Refused credentials are both a stop and a hold, and are told of once. */
function stopsBesideHolds({ stops, holds }: GroupSummary): Stop[] {
  return stops.filter(({ kind }) => !holds.some((hold) => hold.kind === kind));
}

export function reasonOf({ stops, holds }: GroupSummary): string | undefined {
  return stops[0]?.detail ?? holds[0]?.reason;
}

export function GroupBadges({ otherwise, ...group }: GroupSummary & { otherwise?: ReactNode }) {
  const badges = new Map<string, Tone>(stopsBesideHolds(group).map(({ kind }) => STOPS[kind]));
  for (const hold of group.holds)
    badges.set(isByPerson(hold) ? 'paused' : 'held', isByPerson(hold) ? 'warn' : 'bad');
  if (group.learnedRate) badges.set('slowed', 'warn');
  if (badges.size === 0) return otherwise;
  return (
    <span className="badges">
      {[...badges].map(([name, tone]) => (
        <Badge key={name} tone={tone}>
          {name}
        </Badge>
      ))}
    </span>
  );
}

/** The group's own holds and stops, and what else its oldest message waits for. */
export function GroupProblems(group: GroupStatus) {
  const { holds, stops, waitingFor } = group;
  const isTold = [...holds, ...stops].some(
    ({ id }) => id === waitingFor?.holdId || id === waitingFor?.stopId,
  );
  return (
    <>
      {holds.map((hold) => (
        <ProblemCard key={hold.id} problem={holdProblem(hold)} />
      ))}
      {stopsBesideHolds(group).map((stop) => (
        <StopNotice key={stop.id + stop.kind} {...stop} />
      ))}
      {waitingFor && !isTold && (
        <p className="notice busy">
          <strong>Its next message:</strong> {waitingFor.detail}
        </p>
      )}
    </>
  );
}

function StopNotice({ id, kind, scope: { group: _, ...within }, since, until, detail, endsWith }: Stop) {
  const [name, tone] = STOPS[kind];
  const part = Object.entries(within)
    .map((pair) => pair.join(' '))
    .join(', ');
  const end = () => change('v1/resume', { id }).then(() => 'The stop is ended.');
  return (
    <div className={`notice with-action ${tone}`}>
      <p>
        <strong>
          It is {name}
          {part && ` for ${part}`}.
        </strong>{' '}
        {detail}
        <small>
          Began <Time at={since} />. {endsWith === 'success' ? 'Next probe' : 'Ends'} <Time at={until} />.
        </small>
      </p>
      <Action label="Try now" Icon={Play} question="End this stop now?" perform={end}>
        <p>
          {endsWith === 'statedWait'
            ? 'The provider asked for this wait, and may punish a sender that cuts it short.'
            : 'Its messages are tried at once. If they still fail, it stops again.'}
        </p>
      </Action>
    </div>
  );
}
