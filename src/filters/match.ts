import { type Alternative, isObject, isValue } from './alternatives.js';
import type { Branch } from './policy.js';

/** A branch's conditions, merged by path so that siblings are judged within one element of an array. */
type KeyTree = Map<string, KeyNode>;

interface KeyNode {
  lists: (readonly Alternative[])[];
  below: KeyTree;
}

/** Somewhere to look for a key. `{"a.b": 1}` equals `{"a": {"b": 1}}`, so `b` is also sought as `a.b`. */
interface Source {
  object: Record<string, unknown>;
  prefix: string;
}

export function toKeyTree(branch: Branch): KeyTree {
  const root: KeyTree = new Map();
  for (const { path, alternatives } of branch) {
    let tree = root;
    for (const [index, key] of path.entries()) {
      const node: KeyNode = tree.get(key) ?? { lists: [], below: new Map() };
      tree.set(key, node);
      if (index === path.length - 1) node.lists.push(alternatives);
      tree = node.below;
    }
  }
  return root;
}

export function matches(tree: KeyTree, object: Record<string, unknown>): boolean {
  return matchesAmong(tree, [{ object, prefix: '' }]);
}

function matchesAmong(tree: KeyTree, sources: Source[]): boolean {
  for (const [key, { lists, below }] of tree) {
    const found = findAll(key, sources);
    if (!lists.every((alternatives) => passes(alternatives, found))) return false;
    if (below.size === 0) continue;

    const dotted = sources.map(({ object, prefix }) => ({ object, prefix: `${prefix}${key}.` }));
    const objects = found.filter(isObject);
    if (objects.length === 0) objects.push({});
    if (!objects.some((object) => matchesAmong(below, [{ object, prefix: '' }, ...dotted]))) return false;
  }
  return true;
}

/** Everything at `key`, with arrays opened at any depth: by a loop, since a payload could overflow the stack. */
function findAll(key: string, sources: Source[]): unknown[] {
  const found: unknown[] = [];
  const pending: unknown[] = [];
  for (const { object, prefix } of sources) {
    if (Object.hasOwn(object, prefix + key)) pending.push(object[prefix + key]);
  }
  while (pending.length > 0) {
    const value = pending.pop();
    if (!Array.isArray(value)) found.push(value);
    else for (const element of value) pending.push(element);
  }
  return found;
}

function passes(alternatives: readonly Alternative[], found: unknown[]): boolean {
  const values = found.filter(isValue);
  return alternatives.some(({ accepts, acceptsAbsence }) =>
    values.length === 0 ? acceptsAbsence : values.some(accepts),
  );
}
