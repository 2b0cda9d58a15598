import { groupBy } from '../basics/collections.js';
import { must } from '../basics/errors.js';
import { readProviderStates, readUncounted, type Span, type Tx } from '../core/index.js';
import { countOf } from '../rules/throughput.js';
import type { ProviderDescription } from '../runtime/runtime.js';
import { type Backlog, readBacklog } from '../status/backlog.js';
import { estimatePublication } from '../status/estimate.js';
import { explainSpans } from '../status/explain.js';
import { Outlook } from '../status/outlook.js';
import type { Feed } from './feed.js';
import type { Publication } from './types.js';
import { unmadeOf } from './unmade.js';

/** How it stands with the deliveries that a publication has left. */
export interface Remainder {
  isHeld: boolean;
  waitingFor: Publication['waitingFor'];
  finishAt: number | undefined;
}

/** These pass by themselves, so any other reason is told first. */
const PASSING = ['limit', 'concurrency', 'order', 'turn', 'consumer', 'sendAt'];

/** The backlog of each provider that these unfinished feeds go through. */
export async function readBacklogs(
  tx: Tx,
  feeds: readonly Feed[],
  providers: Record<string, ProviderDescription>,
  now: number,
): Promise<Map<string, Backlog>> {
  const byProvider = groupBy(feeds, ({ provider }) => provider);
  if (byProvider.size === 0) return new Map();
  const [states, allUncounted] = await Promise.all([
    readProviderStates(tx.db, [...byProvider.keys()]),
    readUncounted(tx),
  ]);
  const backlogs = [...byProvider].map(async ([name, own]) => {
    const outlook = new Outlook(name, states.get(name), now, providers[name]);
    return [name, await readBacklog(tx, outlook, { also: own.map(unmadeOf), allUncounted })] as const;
  });
  return new Map(await Promise.all(backlogs));
}

/** `feeds` are the unfinished ones of one publication. */
export async function judgeRemainder(
  tx: Tx,
  feeds: readonly Feed[],
  backlogs: ReadonlyMap<string, Backlog>,
  { estimates }: { estimates: boolean },
): Promise<Remainder> {
  const parts = await Promise.all(
    [...groupBy(feeds, ({ provider }) => provider)].map(async ([provider, own]) => {
      const backlog = must(backlogs.get(provider));
      const { id } = own[0].terms.owner;
      const byFeed = own.map((feed) => spansOf(feed, backlog));
      // The deliveries that a feed has made stand for the rest.
      const [first, ...others] = byFeed.flatMap(({ made, rest }) => (made.length > 0 ? made : rest));
      return {
        isHeld: own.some((feed) => backlog.holdsOn({ ...unmadeOf(feed), grp: '' }).length > 0),
        waitingFor: first && { ...(await explainSpans(tx, backlog, [first, ...others])), provider },
        finishAt: estimates
          ? estimatePublication(
              backlog,
              id,
              byFeed.flatMap(({ made, rest }) => [...made, ...rest]),
            )
          : undefined,
      };
    }),
  );
  const reasons = parts.flatMap(({ waitingFor }) => waitingFor ?? []);
  const times = parts.flatMap(({ finishAt }) => finishAt ?? []);
  return {
    isHeld: parts.some(({ isHeld }) => isHeld),
    waitingFor: reasons.find(({ reason }) => !PASSING.includes(reason)) ?? reasons[0],
    finishAt: times.length > 0 && times.length === parts.length ? Math.max(...times) : undefined,
  };
}

/** A feed's waiting deliveries: those that were read, and one span for all the others. */
function spansOf(feed: Feed, { spans }: Backlog): Record<'made' | 'rest', Span[]> {
  const { id, cohort } = feed.terms.owner;
  const made = spans.filter(
    ({ owner }) => owner?.kind === 'publication' && owner.id === id && owner.cohort === cohort,
  );
  const unmade = unmadeOf(feed);
  const count = unmade.count + Math.max(0, feed.progress.counts.waiting - countOf(made));
  return { made, rest: count > 0 ? [{ ...unmade, count }] : [] };
}
