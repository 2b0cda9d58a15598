import { Counter, Gauge, Registry } from 'prom-client';
import { SECOND } from '../basics/time.js';
import type { Hold } from '../core/index.js';
import type { LaneStatus, ProviderStatus, Status, WorkflowStatus } from '../status/types.js';

type Sample = [labels: Record<string, string>, value: number];

/**
 * The status in Prometheus's text format. The only labels are the names of providers and workflows, limits and fixed lists:
 * never an address, group or topic.
 */
export function renderMetrics({ now, providers, workflows, holds }: Status): Promise<string> {
  const registry = new Registry();
  const add = (name: string, help: string, samples: Sample[]) => {
    const [first] = samples;
    if (!first) return;
    const options = { name: `gatun_${name}`, help, labelNames: Object.keys(first[0]), registers: [registry] };
    const metric: Counter | Gauge = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const [labels, value] of samples) metric.inc(labels, value);
  };
  const byProvider = (read: (status: ProviderStatus) => number) =>
    Object.entries(providers).map(([provider, status]): Sample => [{ provider }, read(status)]);
  const by = (label: string, read: (status: ProviderStatus) => [string, number][]) =>
    Object.entries(providers).flatMap(([provider, status]) =>
      read(status).map(([key, value]): Sample => [{ provider, [label]: key }, value]),
    );
  const byLane = (read: (status: LaneStatus) => number) =>
    by('lane', ({ lanes }) => Object.entries(lanes).map(([lane, status]) => [lane, read(status)]));
  const byLimit = (field: 'max' | 'used') =>
    by('limit', ({ limits }) => limits.map((window) => [window.limit, window[field]]));
  const byWorkflow = (read: (status: WorkflowStatus) => number) =>
    Object.entries(workflows).map(([workflow, status]): Sample => [{ workflow }, read(status)]);
  const runs = Object.entries(workflows).flatMap(([workflow, { counts }]) =>
    Object.entries(counts).map(([state, count]): Sample => [{ workflow, state }, count]),
  );
  const secondsSince = (time = now) => Math.max(0, Date.parse(now) - Date.parse(time)) / SECOND;
  const holdCounts: Record<Hold['kind'], number> = {
    pause: 0,
    disarm: 0,
    guard: 0,
    canary: 0,
    misconfigured: 0,
  };
  for (const { kind } of holds) holdCounts[kind]++;

  const metrics: [name: string, help: string, samples: Sample[]][] = [
    ['messages', 'Messages in each state.', by('state', ({ counts }) => Object.entries(counts))],
    ['sent_total', 'Messages that the provider accepted.', byLane(({ sent }) => sent)],
    ['calls_total', 'Calls by their verdict.', by('verdict', ({ verdicts }) => Object.entries(verdicts))],
    ['waiting', 'Messages that wait.', byLane(({ waiting }) => waiting)],
    ['sending', 'Messages that a worker has taken.', byLane(({ sending }) => sending)],
    [
      'oldest_wait_seconds',
      'How long the first in line has been due.',
      byLane((l) => secondsSince(l.oldestDueAt)),
    ],
    ['workers', 'Live workers that serve the lane.', byLane(({ workers }) => workers)],
    ['failing', "1 while most of a lane's calls fail.", byLane(({ failing }) => (failing ? 1 : 0))],
    ['limit_max', 'The cost that a window allows.', byLimit('max')],
    ['limit_used', 'The cost started in the window now.', byLimit('used')],
    ['overdue_calls', 'Calls that have outlived their timeout.', byProvider(({ overdue }) => overdue)],
    ['breaker_open', '1 while the breaker is open.', byProvider(({ breaker }) => (breaker ? 1 : 0))],
    [
      'groups_down',
      'Groups in an outage of their own.',
      byProvider(({ groupsDown }) => groupsDown?.count ?? 0),
    ],
    ['throttled', '1 while the provider rests.', byProvider(({ restingUntil }) => (restingUntil ? 1 : 0))],
    ['runs', 'Runs that are unfinished or have failed.', runs],
    ['run_failures_total', 'Times that a run has failed.', byWorkflow(({ failures }) => failures)],
    ['workflow_workers', 'Live workers that have the workflow.', byWorkflow(({ workers }) => workers)],
    ['holds', 'Holds in force.', Object.entries(holdCounts).map(([kind, count]) => [{ kind }, count])],
  ];
  for (const metric of metrics) add(...metric);
  return registry.metrics();
}
