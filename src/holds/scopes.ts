import { ANY_LANE, type HoldKey, type HoldRow, TAGGED_SCOPES } from '../dispatch/ledger/hold-rows.js';
import { tagValue } from '../dispatch/tags.js';

export function sameScope(a: HoldKey, b: HoldKey): boolean {
  return a.provider === b.provider && a.grp === b.grp && a.lane === b.lane && a.tag === b.tag;
}

/** A person's hold goes only with its very scope, so that resuming a provider cannot undo a pause of one tenant. */
export function isLiftedWith(hold: HoldRow, scope: HoldKey): boolean {
  if (hold.kind === 'pause' || hold.kind === 'disarm') return sameScope(hold, scope);
  return (
    (scope.provider || hold.provider) === hold.provider &&
    (scope.grp || hold.grp) === hold.grp &&
    (scope.lane === ANY_LANE || scope.lane === hold.lane) &&
    hold.tag.includes(scope.tag)
  );
}

export function overlaps(a: HoldKey, b: HoldKey): boolean {
  const meet = <T>(x: T, y: T, any: T) => x === any || y === any || x === y;
  const named = (key: HoldKey, kind: (typeof TAGGED_SCOPES)[number]) => tagValue(key.tag, kind) ?? '';
  return (
    meet(a.provider, b.provider, '') &&
    meet(a.grp, b.grp, '') &&
    meet(a.lane, b.lane, ANY_LANE) &&
    TAGGED_SCOPES.every((kind) => meet(named(a, kind), named(b, kind), ''))
  );
}
