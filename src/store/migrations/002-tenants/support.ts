import type { Words } from '../ddl.js';

export const supportTables = ({ postgres, INT, KEY, KEYED, CHURNS }: Words) => `
-- Each group's admitted messages that wait, and its failed ones that are kept. An index on either count would cost
-- every turn more than it saves the rare reader.
CREATE TABLE gatun.group_counts (
  provider ${KEY} NOT NULL,
  grp ${KEY} NOT NULL,
  waiting ${INT} NOT NULL,
  failed ${INT} NOT NULL,
  PRIMARY KEY (provider, grp)
) ${KEYED} ${CHURNS};
${postgres ? 'ALTER TABLE gatun.group_counts SET (fillfactor = 70);' : ''}

INSERT INTO gatun.group_counts (provider, grp, waiting, failed)
SELECT provider, grp, SUM(waiting), SUM(failed) FROM (
  SELECT provider, grp, count AS waiting, 0 AS failed FROM gatun.waiting WHERE stage <> 'pulled'
  UNION ALL SELECT provider, grp, 0, count FROM gatun.outcomes WHERE state = 'failed') AS counted
WHERE grp <> '' AND provider NOT LIKE '@%' GROUP BY provider, grp;

CREATE INDEX message_history_by_address ON gatun.message_history (key, message_id) WHERE kind = 'address';
`;
