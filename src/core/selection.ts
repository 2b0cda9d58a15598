import { allOf, among, equals, type Sql, sql } from '../store/sql.js';
import type { Cutoff, Selection } from './operation.js';
import { isInternal, publicationOf } from './source.js';
import type { Span } from './span.js';

/** The selection as a condition on `waiting`, or on `outcomes` other than `sent`. */
export function matching({ provider, lane, grp, publicationId }: Partial<Selection>): Sql {
  return allOf(
    equals('provider', provider) ?? sql`provider NOT LIKE '@%'`,
    equals('lane', lane),
    equals('grp', grp),
    equals('publication_id', publicationId),
  );
}

/** A condition on `messages`. */
export function madeBy({ at, messageId, underWay }: Cutoff): Sql {
  return sql`((id < ${messageId} AND created_at <= ${at}) OR publication_id ${among(underWay, 'text')})`;
}

/** The same test as `matching`, for spans that are not rows. */
export function matches(span: Span, { provider, lane, grp, publicationId }: Partial<Selection>): boolean {
  return (
    (provider === undefined ? !isInternal(span.provider) : span.provider === provider) &&
    (lane === undefined || span.lane === lane) &&
    (grp === undefined || span.grp === grp) &&
    (publicationId === undefined || publicationOf(span.owner)?.id === publicationId)
  );
}
