// What a key that is narrowed with `only` may reach.
import type { Page } from '../basics/page.js';
import type { ScheduleView } from '../schedules/types.js';
import type { Caller } from './access.js';
import { ONLY_KINDS } from './options.js';
import { HttpError } from './problems.js';

/** A provider, topic or workflow. The name may be unchecked input, and one that is missing stands for all. */
export type Resource = readonly [kind: (typeof ONLY_KINDS)[number], name: unknown];

/** How many pages a list reads, at most, to find one with something for the caller. */
const MAX_PAGES = 20;

export const provider = (name: unknown): Resource => ['providers', name];
export const topic = (name: unknown): Resource => ['topics', name];
export const workflow = (name: unknown): Resource => ['workflows', name];

/** For the fields that a request may leave out without reaching further, such as a dead-letter queue. */
export function ifNamed(...resources: Resource[]): Resource[] {
  return resources.filter(([, name]) => name !== undefined);
}

/** The providers of a fallback, which is not checked yet and may be any JSON. */
export function stepsOf(given: { fallback?: readonly { provider: string }[] | null }): Resource[] {
  const steps = Array.isArray(given?.fallback) ? given.fallback : [];
  return [...new Set(steps.map((step) => step?.provider))].map(provider);
}

export function reaches({ only }: Caller, [kind, name]: Resource): boolean {
  return !only || (typeof name === 'string' && (only[kind] ?? []).includes(name));
}

/** `touched` is undefined for a route that does not say what it touches, which no narrowed key may use. */
export function requireReach(caller: Caller, touched: readonly Resource[] | undefined): void {
  if (touched?.every((resource) => reaches(caller, resource))) return;
  const lists = ONLY_KINDS.map((kind) => `${kind}: ${caller.only?.[kind]?.join(', ') || 'none'}`);
  throw new HttpError(
    'forbidden',
    `This goes beyond what "${caller.name}" is limited to (${lists.join('; ')}).`,
  );
}

/** The next page of a list, without what `isVisible` hides from a narrowed key. It may be short. */
export async function visiblePage<Query extends { cursor?: string }, Item>(
  caller: Caller,
  list: (query: Query) => Promise<Page<Item>>,
  query: Query,
  isVisible: (item: Item) => boolean | Promise<boolean>,
): Promise<Page<Item>> {
  let page = await list(query);
  if (!caller.only) return page;
  for (let pages = 1; ; pages++) {
    const items = await keep(page.items, isVisible);
    if (items.length > 0 || !page.next || pages === MAX_PAGES) return { ...page, items };
    page = await list({ ...query, cursor: page.next });
  }
}

export async function keep<Item>(
  items: readonly Item[],
  isVisible: (item: Item) => boolean | Promise<boolean>,
): Promise<Item[]> {
  const kept: Item[] = [];
  for (const item of items) if (await isVisible(item)) kept.push(item);
  return kept;
}

const TARGETS = { send: provider, publish: topic, run: workflow };

/** A schedule belongs to what it sends to, publishes on or starts. */
export function targetOf({ action }: Pick<ScheduleView, 'action'>): Resource {
  return TARGETS[action.kind](action.target);
}
