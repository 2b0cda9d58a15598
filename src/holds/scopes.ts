import { ANY_LANE, type HoldKey, type HoldRow, SOURCE_SCOPES } from '../core/index.js';
import { EVERY_STORED } from '../schedules/rows.js';
import { allOf, raw, type Sql, sql } from '../store/sql.js';

const NAMES = ['provider', 'grp', ...SOURCE_SCOPES] as const;

function sameScope(a: HoldKey, b: HoldKey): boolean {
  return a.lane === b.lane && NAMES.every((name) => a[name] === b[name]);
}

/** A person's hold goes only with its very scope, so that resuming a provider cannot undo a pause of one tenant. */
export function isLiftedWith(hold: HoldRow, scope: HoldKey): boolean {
  if (hold.kind === 'pause' || hold.kind === 'disarm') return sameScope(hold, scope);
  return (
    (scope.lane === ANY_LANE || scope.lane === hold.lane) &&
    NAMES.every((name) => !scope[name] || scope[name] === hold[name])
  );
}

/** `sameScope` as a condition. */
export function exactly(scope: HoldKey): Sql {
  return allOf(sql`lane = ${scope.lane}`, ...NAMES.map((name) => sql`${raw(name)} = ${scope[name]}`));
}

/** The holds that by their fields could stop some or all of a scope, as a condition. */
export function overlapping(scope: HoldKey): Sql {
  return allOf(
    scope.lane !== ANY_LANE && sql`lane IN (-1, ${scope.lane})`,
    ...NAMES.map((name) => {
      const wider = name === 'schedule' ? EVERY_STORED : '';
      return scope[name] !== '' && sql`${raw(name)} IN ('', ${wider}, ${scope[name]})`;
    }),
  );
}
