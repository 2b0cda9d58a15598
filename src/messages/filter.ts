import type { Span } from '../dispatch/ledger/span.js';
import { tag } from '../dispatch/tags.js';
import { laneIndex } from '../rules/lanes.js';
import { allOf, equals, type Sql, sql } from '../store/sql.js';
import type { MessageFilter } from './types.js';

/** The filter as a condition on `spans` or `outcomes`. Gatun's own providers never match. */
export function matching({ provider, lane, group, cause, publicationId }: MessageFilter): Sql {
  return allOf(
    equals('provider', provider) ?? sql`provider NOT LIKE '@%'`,
    equals('lane', lane && laneIndex(lane)),
    equals('grp', group),
    cause && sql`cause = ${cause} AND cause IS NOT NULL`,
    publicationId !== undefined && sql`replace(owner, ${tag('publication', publicationId)}, '') <> owner`,
  );
}

/** The same test, for spans that are not rows. */
export function matches(span: Span, { provider, lane, group, cause, publicationId }: MessageFilter): boolean {
  return (
    !cause &&
    (provider ? span.provider === provider : !span.provider.startsWith('@')) &&
    (!lane || span.lane === laneIndex(lane)) &&
    (!group || span.grp === group) &&
    (!publicationId || span.owner.includes(tag('publication', publicationId)))
  );
}
