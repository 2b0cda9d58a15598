// Reads a policy into its branches, within the bounds that Amazon SNS sets. Each bound is checked as soon
// as it can be broken, so a refusal never waits for a huge or endless policy to be expanded.
import { sum } from '../basics/collections.js';
import { invalid } from '../basics/errors.js';
import {
  type Alternative,
  isObject,
  OPERATORS,
  parseAlternative,
  quote,
  type Refuse,
} from './alternatives.js';

export type FilterScope = 'attributes' | 'payload';

/** A key and its list, of which one entry must pass. */
export interface Condition {
  path: readonly string[];
  alternatives: readonly Alternative[];
  complexity: number;
}

/** One way to pass a policy, with every `$or` decided: all of these conditions must hold. */
export type Branch = readonly Condition[];

const MAX_BYTES = 256 * 1024;
const MAX_KEYS = 5;
const MAX_COMPLEXITY = 150;
const MAX_WILDCARD_POINTS = 100;
/** Each level of nesting adds to the complexity, so no policy that Amazon accepts is deeper. */
const MAX_NESTING = MAX_COMPLEXITY;

interface Place {
  scope: FilterScope;
  path: readonly string[];
  /** Enclosing keys, as the complexity counts them. */
  depth: number;
  /** Enclosing objects, which include those of `$or`. */
  nesting: number;
}

export function parsePolicy(policy: unknown, scope: FilterScope): Branch[] {
  if (!isObject(policy)) throw invalid('filter', 'give an object, such as {"type": ["order.paid"]}');
  const branches = parseObject(policy, { scope, path: [], depth: 0, nesting: 0 });

  const points = sum([...new Set(branches.flat())].map(wildcardPoints));
  if (points > MAX_WILDCARD_POINTS) {
    throw invalid('filter', `its wildcards cost ${points} points, over ${MAX_WILDCARD_POINTS}; use fewer`);
  }
  if (Buffer.byteLength(JSON.stringify(policy)) > MAX_BYTES) {
    throw invalid('filter', `must be at most ${MAX_BYTES / 1024} KB`);
  }
  return branches;
}

function parseObject(object: Record<string, unknown>, outer: Place): Branch[] {
  const place = { ...outer, nesting: outer.nesting + 1 };
  if (place.nesting > MAX_NESTING) throw tooDeep();
  const keys = Object.keys(object);
  if (keys.length === 0 && outer.nesting > 0) refuseAt(place.path)('an empty object tests nothing');

  let branches: Branch[] = [[]];
  for (const key of keys) {
    const value = object[key];
    const choices = key === '$or' && isOr(value) ? parseOr(value, place) : parseKey(key, value, place);
    branches = withinBounds(branches.flatMap((branch) => choices.map((choice) => [...branch, ...choice])));
  }
  return branches;
}

/** Anything else under `$or` makes it an ordinary key. */
function isOr(value: unknown): value is Record<string, unknown>[] {
  return (
    Array.isArray(value) &&
    value.length >= 2 &&
    value.every((entry) => isObject(entry) && !Object.keys(entry).some((key) => OPERATORS.has(key)))
  );
}

function parseOr(objects: Record<string, unknown>[], place: Place): Branch[] {
  let branches: Branch[] = [];
  for (const object of objects) branches = withinBounds([...branches, ...parseObject(object, place)]);
  return branches;
}

function parseKey(key: string, value: unknown, outer: Place): Branch[] {
  const path = outer.path.concat(outer.scope === 'payload' ? key.split('.', MAX_NESTING + 1) : key);
  if (path.length > MAX_NESTING) throw tooDeep();
  const depth = outer.depth + 1;
  const refuse: Refuse = refuseAt(path);

  if (isObject(value)) {
    if (outer.scope === 'payload') return parseObject(value, { ...outer, path, depth });
    refuse('attributes do not nest; give a list, or set filterScope to "payload"');
  }
  if (!Array.isArray(value)) refuse('put the value in a list, such as ["paid"]');
  if (value.length === 0) refuse('an empty list matches nothing');
  const complexity = value.length * depth;
  if (complexity > MAX_COMPLEXITY) throw tooComplex();
  return [
    [{ path, complexity, alternatives: Array.from(value, (entry) => parseAlternative(entry, refuse)) }],
  ];
}

function withinBounds(branches: Branch[]): Branch[] {
  if (branches.some((branch) => branch.length > MAX_KEYS)) {
    throw invalid('filter', `test at most ${MAX_KEYS} keys together`);
  }
  const products = branches.map((branch) => branch.reduce((total, key) => total * key.complexity, 1));
  if (sum(products) > MAX_COMPLEXITY) throw tooComplex();
  return branches;
}

function wildcardPoints({ alternatives }: Condition): number {
  const patterns = alternatives.flatMap(({ points }) => points ?? []);
  return sum(patterns) * patterns.length;
}

function refuseAt(path: readonly string[]): Refuse {
  return (reason) => {
    throw invalid('filter', `at ${quote(path.join('.') || '$or')}: ${reason}`);
  };
}

function tooDeep() {
  return invalid('filter', `is nested too deeply; use at most ${MAX_NESTING} levels`);
}

function tooComplex() {
  return invalid(
    'filter',
    `is too complex; the lengths of its lists, each times its depth, may multiply to at most ${MAX_COMPLEXITY}`,
  );
}
