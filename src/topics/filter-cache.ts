import { must } from '../basics/errors.js';
import { compileFilter, type Filter } from '../filters/compile-filter.js';

/** Compiled filters by their text. Compiling is pure, so instances may share them. */
const filters = new Map<string, Filter>();
const MAX_FILTERS = 100_000;

/** `text` is a subscription's stored `filter`. */
export function compiled(text: string): Filter {
  let filter = filters.get(text);
  if (!filter) {
    if (filters.size >= MAX_FILTERS) filters.delete(must(filters.keys().next().value));
    const [scope, policy] = JSON.parse(text);
    filter = compileFilter(policy, scope);
    filters.set(text, filter);
  }
  return filter;
}
