import type { Lane, LaneStatus, ProviderStatus, WaitingFor } from '../api/types';
import { Pause } from '../holds/pause';
import { links } from '../shell/location';
import { useNow } from '../shell/view';
import { counted, formatCompact, formatCount, formatDuration, sum } from '../ui/format';
import { Badge, Bar, Facts, LaneTag } from '../ui/parts';
import { None, Time } from '../ui/time';
import { keysOf, LANES, VERDICT_TONES } from '../ui/vocabulary';
import type { Problem } from './problems';
import { RateChart } from './rate-chart';

/** A window up to this long is paced evenly. A longer one is a quota. */
const LONGEST_PACED = 60_000;

const WAITS: Record<WaitingFor['reason'], string> = {
  hold: 'held',
  storage: 'for storage',
  worker: 'with no worker',
  consumer: 'for a consumer',
  sendAt: 'not due yet',
  backoff: 'backing off',
  receipt: 'awaiting receipts',
  digest: 'collecting',
  hours: 'outside hours',
  throttled: 'throttled',
  breaker: 'behind the breaker',
  limit: 'at the limit',
  concurrency: 'for a free call',
  order: 'in order',
  turn: 'in line',
};

interface ProviderProps {
  name: string;
  provider: ProviderStatus;
}

export function ProviderCard({ name, provider, problems }: ProviderProps & { problems: Problem[] }) {
  const { type, counts, lanes, limits, rates, estimatedFinishAt } = provider;
  const now = useNow();
  const rate = sum(LANES.map((lane) => rates.at(-1)?.[lane] ?? 0));
  const [oldest] = LANES.flatMap((lane) => lanes[lane].oldestDueAt ?? []).sort();
  const [paced] = limits.filter(({ length }) => length <= LONGEST_PACED).sort((a, b) => a.length - b.length);
  return (
    <section className="card provider" aria-label={name}>
      <header>
        <h2>
          <a href={type === 'queue' ? links.queue(name) : links.provider(name)}>{name}</a>
        </h2>
        <Condition {...{ name, provider, problems, rate }} />
        <span className="hint">{[type, ...limits.map(({ limit }) => limit)].join(' · ')}</span>
        <Pause scope={{ provider: name }} className="small" />
      </header>
      <Facts
        className="figures"
        facts={{
          Rate: `${formatCompact(rate)}/s`,
          Waiting: (
            <a href={links.messages({ provider: name, state: 'waiting' })}>{formatCount(counts.waiting)}</a>
          ),
          'Oldest wait': oldest ? formatDuration(now - Date.parse(oldest)) : <None />,
          Finishes: <Time at={estimatedFinishAt} />,
        }}
      />
      <RateChart rates={rates} limit={paced && (paced.max * 1000) / paced.length} />
      <ul className="lanes">
        {LANES.map((lane) => (
          <LaneLine key={lane} lane={lane} {...lanes[lane]} />
        ))}
      </ul>
      {limits
        .filter((window) => window !== paced)
        .map(({ limit, used, max }) => (
          <div key={limit} className="gauge">
            <span className="hint">
              {formatCount(used)} used of {limit}
            </span>
            <Bar total={max} parts={{ [used < 0.9 * max ? 'busy' : 'warn']: used }} />
          </div>
        ))}
      <Verdicts name={name} provider={provider} />
    </section>
  );
}

function Condition({
  name,
  provider,
  problems,
  rate,
}: ProviderProps & { problems: Problem[]; rate: number }) {
  const { lanes, counts, breaker, groupsDown, restingUntil } = provider;
  const own = problems.filter((problem) => problem.provider === name);
  const waits = LANES.flatMap((lane) => lanes[lane].waitingFor?.reason ?? []);
  const holds = problems.flatMap(({ hold }) => (hold && (hold.scope.provider ?? name) === name ? hold : []));
  const wholeHolds = holds.filter(({ scope }) => Object.keys(scope).every((field) => field === 'provider'));

  if (wholeHolds.some(({ kind }) => kind === 'pause')) return <Badge tone="warn">paused</Badge>;
  if (breaker) return <Badge tone="bad">down</Badge>;
  if (waits.includes('worker')) return <Badge tone="bad">no worker</Badge>;
  if (restingUntil) return <Badge tone="warn">throttled</Badge>;
  if (groupsDown) return <Badge tone="bad">{counted(groupsDown.count, 'group')} down</Badge>;
  const held = own.find(({ hold }) => hold);
  if (own.some(({ hold, tone }) => !hold && tone === 'bad')) return <Badge tone="bad">failing</Badge>;
  if (held || waits.includes('hold')) {
    const isWhole = wholeHolds.length > 0 && waits.every((reason) => reason === 'hold') && rate === 0;
    return <Badge tone={held?.tone ?? 'warn'}>{isWhole ? 'held' : 'partly held'}</Badge>;
  }
  if (rate > 0 || counts.sending > 0) return <Badge tone="good">sending</Badge>;
  return <Badge tone="plain">{counts.waiting > 0 ? 'waiting' : 'idle'}</Badge>;
}

function LaneLine({ lane, waiting, waitingFor }: LaneStatus & { lane: Lane }) {
  return (
    <li title={waitingFor?.detail}>
      <LaneTag lane={lane} />
      <span className="hint">
        {waiting > 0 ? `${formatCount(waiting)} waiting` : 'clear'}
        {waitingFor && `, the next ${WAITS[waitingFor.reason]}`}
      </span>
    </li>
  );
}

function Verdicts({ name, provider: { verdicts, counts } }: ProviderProps) {
  const seen = keysOf(VERDICT_TONES).filter((verdict) => verdicts[verdict] > 0);
  const parts = { good: 0, busy: 0, warn: 0, bad: 0, plain: 0 };
  for (const verdict of seen) parts[VERDICT_TONES[verdict]] += verdicts[verdict];
  return (
    <footer className="verdicts">
      <div className="gauge">
        <span className="hint">Verdicts so far</span>
        <Bar total={sum(Object.values(parts))} parts={parts} />
      </div>
      <ul className="tally" aria-label="Verdicts">
        {seen.length === 0 && <li className="hint">No calls yet</li>}
        {seen.map((verdict) => (
          <li key={verdict} className={VERDICT_TONES[verdict]}>
            <b>{formatCount(verdicts[verdict])}</b> {verdict}
          </li>
        ))}
      </ul>
      {counts.failed > 0 && (
        <a href={links.messages({ provider: name, state: 'failed' })}>
          See {formatCount(counts.failed)} failed
        </a>
      )}
      {counts.expired > 0 && (
        <a href={links.messages({ provider: name, state: 'expired' })}>
          See {formatCount(counts.expired)} expired
        </a>
      )}
    </footer>
  );
}
