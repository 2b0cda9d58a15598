import type { Words } from '../ddl.js';

export const schedules = ({ TIME, KEY }: Words) => `
  -- The definition is the config's entry as JSON, from the worker that started last.
  CREATE TABLE gatun.schedules (
    name ${KEY} PRIMARY KEY,
    definition TEXT NOT NULL,
    next_at ${TIME} NOT NULL,
    last_at ${TIME},
    last_id TEXT
  );

  -- What a firing may have to expire, so that it reads no other backlog.
  CREATE INDEX spans_scheduled ON gatun.spans (provider, last_id)
    WHERE source LIKE '%/schedule:%' AND owner NOT LIKE '/run:%' AND provider NOT LIKE '@%';
`;
