import type { WaitingFor } from '../api/types';
import { ProblemCard } from '../overview/problem-card';
import { holdProblem } from '../overview/problems';
import { links } from '../shell/location';
import { useView } from '../shell/view';
import { Time } from '../ui/time';

const TITLES: Partial<Record<WaitingFor['reason'], (provider: string) => string>> = {
  breaker: (provider) => `This is behind a breaker on ${provider}`,
  throttled: (provider) => `${provider} is throttling us`,
  worker: (provider) => `No worker is sending this for ${provider}`,
};

/** Why a message or a publication waits, with the way to end that if there is one. */
export function WaitCard({ provider, waitingFor }: { provider: string; waitingFor: WaitingFor }) {
  const { reason, detail, until, holdId, stopId, quota } = waitingFor;
  const hold = useView().status.holds.find(({ id }) => id === holdId);
  const link = { label: 'See what else waits', href: links.messages({ provider, state: 'waiting' }) };
  if (hold) return <ProblemCard problem={{ ...holdProblem(hold), link }} withLink />;
  const title = TITLES[reason]?.(provider);
  if (title) {
    const isRest = reason === 'throttled';
    const next = until ? { label: isRest ? 'Resumes' : 'Next probe', at: until } : undefined;
    return (
      <ProblemCard
        problem={{
          key: title,
          tone: isRest ? 'warn' : 'bad',
          title,
          cause: detail,
          provider,
          next,
          link,
          stopId,
        }}
        withLink
      />
    );
  }
  return (
    <p className="notice busy">
      <strong>{detail}</strong>{' '}
      {until && (
        <>
          {quota ? 'Room again' : 'Expected'} <Time at={until} />.
        </>
      )}
    </p>
  );
}
