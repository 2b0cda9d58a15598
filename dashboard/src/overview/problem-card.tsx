import { CirclePause, OctagonAlert, TriangleAlert } from 'lucide-react';
import { EndStop, Resume } from '../holds/resume';
import { isByPerson } from '../holds/scope';
import { Time } from '../ui/time';
import type { Problem } from './problems';

export function ProblemCard({ problem, withLink }: { problem: Problem; withLink?: boolean }) {
  const { tone, title, cause, advice, since, next, link, hold, stopId, provider = '' } = problem;
  const author = hold && isByPerson(hold) && hold.author;
  const Icon = author ? CirclePause : tone === 'bad' ? OctagonAlert : TriangleAlert;
  return (
    <article className={`problem ${tone}`} aria-label={title}>
      <Icon />
      <div className="story">
        <header>
          <h2>{title}</h2>
          <span className="hint">
            {since && <Time at={since} />}
            {author && ` by ${author}`}
          </span>
        </header>
        <p>{cause}</p>
        <p className="hint">
          {advice}{' '}
          {next && (
            <>
              {next.label} <Time at={next.at} />.
            </>
          )}
        </p>
      </div>
      <div className="actions">
        {withLink && link && (
          <a className="button" href={link.href}>
            {link.label}
          </a>
        )}
        {hold && <Resume hold={hold} className="primary" />}
        {stopId && <EndStop id={stopId} provider={provider} detail={cause} />}
      </div>
    </article>
  );
}
