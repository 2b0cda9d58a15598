import type { Words } from '../ddl.js';

export const topics = ({ INT, TIME, KEY, KEYED, SERIAL, CHURNS }: Words) => `
  CREATE TABLE gatun.topics (
    id ${SERIAL},
    name ${KEY} NOT NULL UNIQUE,
    metadata TEXT NOT NULL,
    created_at ${TIME} NOT NULL
  );

  CREATE TABLE gatun.cohorts (
    id ${SERIAL},
    topic_id ${INT} NOT NULL,
    provider ${KEY} NOT NULL,
    label ${KEY} NOT NULL,
    stage ${KEY} NOT NULL,
    size ${INT} NOT NULL,
    positions ${INT} NOT NULL,
    touched_at ${TIME} NOT NULL
  );
  CREATE INDEX cohorts_by_topic ON gatun.cohorts (topic_id, provider);
  CREATE UNIQUE INDEX cohorts_of_singles ON gatun.cohorts (topic_id, provider) WHERE label = '';
  CREATE INDEX cohorts_not_open ON gatun.cohorts (touched_at) WHERE stage <> 'open';

  -- Numbered from 1 within their cohort, which is what lets a publication draw a random sample.
  CREATE TABLE gatun.subscriptions (
    cohort ${INT} NOT NULL,
    position ${INT} NOT NULL,
    topic_id ${INT} NOT NULL,
    provider ${KEY} NOT NULL,
    address ${KEY} NOT NULL,
    grp ${KEY} NOT NULL,
    filter TEXT,
    extra TEXT,
    ended ${KEY},
    created_at ${TIME} NOT NULL,
    -- The latest subscribe. An import leaves it empty, since a list says nothing of when a device was seen.
    subscribed_at ${TIME},
    PRIMARY KEY (cohort, position),
    UNIQUE (address, provider, topic_id)
  ) ${KEYED};

  -- What an import has for addresses that were subscribed already, until it is sure to complete.
  CREATE TABLE gatun.import_updates (
    cohort ${INT} NOT NULL,
    position ${INT} NOT NULL,
    address ${KEY} NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (cohort, position)
  ) ${KEYED};

  CREATE TABLE gatun.publications (
    id ${SERIAL},
    salt ${INT} NOT NULL,
    topic ${KEY} NOT NULL,
    lane ${INT} NOT NULL,
    attributes TEXT NOT NULL,
    extra TEXT,
    created_at ${TIME} NOT NULL,
    expires_at ${TIME},
    cancelled_at ${TIME},
    erase_at ${TIME},
    review_at ${TIME} NOT NULL
  );
  CREATE INDEX publications_by_topic ON gatun.publications (topic, id);
  CREATE INDEX publications_to_erase ON gatun.publications (erase_at) WHERE erase_at IS NOT NULL;
  CREATE INDEX publications_to_review ON gatun.publications (review_at);

  -- The provider is empty for the payload that all providers share.
  CREATE TABLE gatun.payloads (
    publication ${INT} NOT NULL,
    provider ${KEY} NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (publication, provider)
  );

  CREATE TABLE gatun.feeds (
    publication ${INT} NOT NULL,
    cohort ${INT} NOT NULL,
    provider ${KEY} NOT NULL,
    lane ${INT} NOT NULL,
    stage ${KEY} NOT NULL,
    remaining ${INT} NOT NULL,
    expires_at ${TIME},
    terms TEXT NOT NULL,
    progress TEXT NOT NULL,
    PRIMARY KEY (publication, cohort)
  ) ${KEYED} ${CHURNS};
  CREATE INDEX feeds_at_work ON gatun.feeds (provider, stage, lane, publication) WHERE stage <> 'done';
  CREATE INDEX feeds_behind ON gatun.feeds (cohort, lane, publication) WHERE stage = 'behind';
  CREATE INDEX feeds_expiring ON gatun.feeds (provider, expires_at) WHERE stage <> 'done' AND expires_at IS NOT NULL;
`;
