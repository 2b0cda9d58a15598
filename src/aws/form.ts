import { invalid, must } from '../basics/errors.js';
import { valueCheck } from './input.js';
import type { Incoming } from './service.js';

const MAX_DEPTH = 10;

type Tree = Map<string, Tree | string>;

/** Reads the parameters of a Query request into objects and lists. */
export function readForm(
  request: Incoming,
  body: string,
): { action: string; input: Record<string, unknown> } {
  const form = request.method === 'GET' ? request.url.searchParams : new URLSearchParams(body);
  const { Action, Version, ...input } = toObject(toTree(form));
  return { action: typeof Action === 'string' ? Action : '', input };
}

/** Nests parameters such as `MessageAttributes.entry.1.Value.DataType` by their dots. */
function toTree(form: URLSearchParams): Tree {
  const check = valueCheck('request');
  const root: Tree = new Map();
  for (const [name, value] of form) {
    const path = name.split('.', MAX_DEPTH + 1);
    if (path.length > MAX_DEPTH) throw invalid('request', `a parameter's name has over ${MAX_DEPTH} parts`);
    for (const key of path) check(key);
    const last = must(path.pop());
    // The names in a map come as values.
    if (last === 'key' || ((last === 'Name' || last === 'Key') && path.length > 0)) check(value);
    let tree = root;
    for (const key of path) {
      const found = tree.get(key);
      const below: Tree = found instanceof Map ? found : new Map();
      tree.set(key, below);
      tree = below;
    }
    tree.set(last, value);
  }
  return root;
}

function toObject(tree: Tree): Record<string, unknown> {
  return Object.fromEntries([...tree].map(([key, value]) => [key, toValue(value)]));
}

/** A list is numbered under `member`, and a map under `entry`. */
function toValue(node: Tree | string): unknown {
  if (typeof node === 'string') return node;
  const [member, entry] = [node.get('member'), node.get('entry')];
  if (member instanceof Map) return numbered(member);
  if (!(entry instanceof Map)) return toObject(node);
  const pairs = numbered(entry) as Record<string, unknown>[];
  return Object.fromEntries(
    pairs.map(({ Name, key = Name, Value = '', value = Value }) => [
      typeof key === 'string' ? key : '',
      value,
    ]),
  );
}

/** The numbers only give the order, so a huge one costs nothing. */
function numbered(items: Tree): unknown[] {
  return [...items].sort(([a], [b]) => Number(a) - Number(b)).map(([, item]) => toValue(item));
}
