import { sql, update } from '../../sql.js';
import type { Db } from '../../store.js';

type Row = Record<'cohort' | 'position', number> & Record<'filter' | 'extra', string>;

/** A filter on the body now names the protocol of its SNS subscription. */
export async function addProtocolsToFilters(db: Db): Promise<void> {
  for (let after: Pick<Row, 'cohort' | 'position'> | undefined = { cohort: 0, position: 0 }; after; ) {
    const batch: Row[] = await db.all<Row>(sql`
      SELECT cohort, position, filter, extra FROM gatun.subscriptions
      WHERE (cohort, position) > (${after.cohort}, ${after.position}) AND filter LIKE '["payload",%' AND extra IS NOT NULL
      ORDER BY cohort, position LIMIT 2000`);
    const rows = batch.flatMap((row) => {
      const protocol = JSON.parse(row.extra).data?.sns?.protocol;
      return ['sqs', 'http', 'https'].includes(protocol)
        ? { ...row, filter: `${row.filter.slice(0, -1)},"${protocol}"]` }
        : [];
    });
    if (rows.length > 0)
      db.write(update('subscriptions', rows, { cohort: 'int', position: 'int' }, { filter: 'text' }));
    after = batch.at(-1);
  }
}
