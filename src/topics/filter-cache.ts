import { must } from '../basics/errors.js';
import { compileFilter, type Filter } from '../filters/compile-filter.js';
import type { Protocol } from './protocol-texts.js';

interface Compiled {
  passes: Filter;
  /** Whose text it reads, where a message has one for each. */
  protocol: Protocol | undefined;
}

/** Compiled filters by their text. Compiling is pure, so instances may share them. */
const filters = new Map<string, Compiled>();
const MAX_FILTERS = 100_000;

/** `text` is a subscription's stored `filter`. */
export function compiled(text: string): Compiled {
  let filter = filters.get(text);
  if (!filter) {
    if (filters.size >= MAX_FILTERS) filters.delete(must(filters.keys().next().value));
    const [scope, policy, protocol] = JSON.parse(text);
    filter = { passes: compileFilter(policy, scope), protocol };
    filters.set(text, filter);
  }
  return filter;
}
