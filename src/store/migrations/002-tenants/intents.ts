import type { Words } from '../ddl.js';

export const intents = ({ INT, KEY, SERIAL, CHURNS }: Words) => `
-- What a caller's transaction asked for, and is applied after its commit. "xact" is PostgreSQL's id of that transaction.
CREATE TABLE gatun.intents (
  id ${SERIAL},
  xact ${INT} NOT NULL,
  subject ${KEY} NOT NULL,
  kind TEXT NOT NULL,
  provider TEXT,
  input TEXT NOT NULL
) ${CHURNS};
CREATE INDEX intents_by_subject ON gatun.intents (subject, id);
CREATE INDEX intents_by_xact ON gatun.intents (xact);
`;
