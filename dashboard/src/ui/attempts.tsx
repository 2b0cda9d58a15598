import type { MessageView } from '../api/types';
import { formatDuration } from './format';
import { Badge } from './parts';
import { Time } from './time';
import { VERDICT_TONES } from './vocabulary';

/** The items of an `events` list. A reply is there only if it was asked for. */
export function Attempts({ attempts }: Pick<MessageView, 'attempts'>) {
  return attempts.map(({ provider, startedAt, duration, verdict, code, detail, reply }, index) => (
    <li key={index}>
      <Badge tone={VERDICT_TONES[verdict]}>{verdict}</Badge>
      <p>
        {code && <code>{code}</code>} {detail}
      </p>
      <span className="hint">
        {provider} · took {formatDuration(duration)} · <Time at={startedAt} />
      </span>
      {reply && <pre>{reply}</pre>}
    </li>
  ));
}
