import { must } from '../../basics/errors.js';
import { isOwnedSalt } from '../../basics/public-ids.js';
import { isoTime } from '../../basics/time.js';
import { LANES } from '../../rules/lanes.js';
import { among, sql } from '../../store/sql.js';
import { addressAt, type Contents, parseExtra, payloadAt, publicationFor } from '../contents.js';
import type { Tx } from '../operation.js';
import { publicationOf } from '../source.js';
import { idsOf, type Span } from '../span.js';
import type { Received } from '../types.js';

/** A message as its consumer will get it, with the payload still as JSON. */
export type Pulled = Omit<Received<string | undefined>, 'receipt' | 'receives' | 'firstReceivedAt'>;

/** `spans` hold one message each, in the order of `contents`. */
export async function readPulled({ db }: Tx, spans: readonly Span[], contents: Contents): Promise<Pulled[]> {
  const storedAt = new Map(
    await db.tuples<[number, number]>(
      sql`SELECT id, created_at FROM gatun.messages WHERE id ${among(idsOf(spans))}`,
    ),
  );
  const { ids } = db.keyring;
  return spans.map(({ lastId, salt, lane, grp, owner }, position) => {
    const { options, data, copied } = parseExtra(contents.extras[position]);
    const to = addressAt(contents, position);
    const publication = publicationFor(contents, owner);
    const subscriber = contents.subscribers[position];
    const cohort = publicationOf(owner)?.cohort;
    const subscription =
      cohort && subscriber && ids.subscription({ cohort, position: subscriber }, isOwnedSalt(salt));
    return {
      id: ids.message(salt, lastId),
      ...(to && { to }),
      payload: payloadAt(contents, position, owner),
      ...(options !== undefined && { options }),
      lane: LANES[lane],
      ...(grp && { group: grp }),
      createdAt: isoTime(publication?.createdAt ?? must(storedAt.get(lastId))),
      ...(publication && {
        publication: { id: publication.id, topic: publication.topic, attributes: publication.attributes },
      }),
      ...(subscription ? { subscription: { id: subscription, ...(data !== undefined && { data }) } } : {}),
      ...copied,
    };
  });
}
