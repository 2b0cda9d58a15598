import type { Words } from '../ddl.js';

export const tables = ({ postgres, INT, TIME, KEY, KEYED, SERIAL, CHURNS }: Words) => `
-- An address is stored as its comparison key. The spelling is the address as given, where that differs.
ALTER TABLE gatun.suppressions ADD spelling TEXT;

-- For a suspect: the account that the provider refused it to.
ALTER TABLE gatun.suppressions ADD identity TEXT;

-- For one that a call found: the group, lane and source of that call, as JSON.
ALTER TABLE gatun.suppressions ADD origin TEXT;

-- An opt-out from a topic outlives its subscription, its import and its topic. Its scope is that of scopeOfOptOut.
INSERT INTO gatun.suppressions (address, provider, grp, kind, created_at)
SELECT s.address, s.provider, '\n' || t.name || '\n\n', 'optOut', COALESCE(s.subscribed_at, s.created_at)
FROM gatun.subscriptions s JOIN gatun.topics t ON t.id = s.topic_id WHERE s.ended = 'optOut';

ALTER TABLE gatun.idempotency_keys ADD dedupes ${INT} NOT NULL DEFAULT 0;

-- PostgreSQL deletes nothing from a replicated table that has no key.
CREATE TABLE gatun.message_history (
  id ${SERIAL},
  message_id ${INT} NOT NULL,
  kind TEXT NOT NULL,
  position ${TIME} NOT NULL,
  entry TEXT NOT NULL,
  -- For a receipt: what a repeat of it would share.
  key ${KEY}
);
INSERT INTO gatun.message_history (message_id, kind, position, entry)
SELECT message_id, kind, position, entry FROM gatun.history;
DROP TABLE gatun.history;
CREATE UNIQUE INDEX message_history_by_message ON gatun.message_history (message_id, key);

-- What each live worker's config declares. The highest id started last.
CREATE TABLE gatun.workers (id ${SERIAL}, until ${TIME} NOT NULL, declared TEXT NOT NULL) ${CHURNS};

-- Format 1's statements name these columns, so a process that has not yet noticed the migration can write nothing.
ALTER TABLE gatun.providers RENAME bell TO revision;
ALTER TABLE gatun.cohorts RENAME touched_at TO updated_at;
ALTER TABLE gatun.publications RENAME review_at TO prune_check_at;

ALTER TABLE gatun.runs RENAME source TO schedule;
UPDATE gatun.runs SET schedule = replace(replace(schedule, '/schedule:', ''), '/', '') WHERE schedule <> '';

-- Until when a group has an outage, and until when a rest or a learned pace.
ALTER TABLE gatun.groups ADD down_until ${TIME};
ALTER TABLE gatun.groups ADD slowed_until ${TIME};
DROP INDEX gatun.groups_down;
${postgres ? 'ALTER TABLE gatun.groups SET (fillfactor = 70);' : ''}

-- An empty text or a zero matches any. New messages join a guard's hold, or it covers the backlog that it has set aside.
DROP INDEX gatun.holds_in_force;
${['topic', 'schedule', 'workflow', 'publication', 'address'].map((name) => `ALTER TABLE gatun.holds ADD ${name} ${KEY} NOT NULL DEFAULT '';`).join('\n')}
${['cohort', 'joining', 'backlog'].map((name) => `ALTER TABLE gatun.holds ADD ${name} ${INT} NOT NULL DEFAULT 0;`).join('\n')}

-- 1 on a pause whose messages take their fallback.
ALTER TABLE gatun.holds ADD diverts ${INT} NOT NULL DEFAULT 0;

DROP TABLE gatun.queues;
${['messages', 'outcomes', 'leases']
  .map(
    (name) =>
      `ALTER TABLE gatun.${name} RENAME TO old_${name};${postgres ? `ALTER INDEX gatun.${name}_pkey RENAME TO old_${name}_pkey;` : ''}`,
  )
  .join('\n')}

-- What was sent. Where a message stands is in inbox, waiting, leases or outcomes: always in exactly one.
CREATE TABLE gatun.messages (
  id ${INT} PRIMARY KEY,
  salt ${INT} NOT NULL,
  lane ${INT} NOT NULL,
  cost ${INT} NOT NULL,
  created_at ${TIME} NOT NULL,
  provider ${KEY} NOT NULL,
  grp ${KEY} NOT NULL,
  send_at ${TIME},
  ttl ${TIME},
  run_id TEXT,
  publication_id ${KEY},
  cohort ${INT},
  subscriber ${INT},
  address ${KEY},
  spelling TEXT,
  -- A line each: the sender's key, the provider, and hashes of the address and the group.
  replace_key ${KEY},
  extra TEXT,
  payload TEXT
);

-- What one commit added to one lane. Its ids lie among the last "count" up to last_id. "spans" is JSON, with "size"
-- entries. Of the due times that senders named, send_at is the earliest, and so is due_at if every span has one.
CREATE TABLE gatun.inbox (
  last_id ${INT} PRIMARY KEY,
  count ${INT} NOT NULL,
  provider ${KEY} NOT NULL,
  lane ${INT} NOT NULL,
  messages ${INT} NOT NULL,
  size ${INT} NOT NULL,
  accepted_at ${TIME} NOT NULL,
  due_at ${TIME},
  send_at ${TIME},
  spans TEXT NOT NULL
) ${CHURNS};

CREATE TABLE gatun.waiting (
  last_id ${INT} PRIMARY KEY,
  count ${INT} NOT NULL,
  provider ${KEY} NOT NULL,
  lane ${INT} NOT NULL,
  grp ${KEY} NOT NULL,
  source ${KEY} NOT NULL,
  owner TEXT,
  stage ${KEY} NOT NULL,
  rank ${TIME} NOT NULL,
  delay ${TIME},
  wake_at ${TIME},
  expires_at ${TIME},
  fallback_at ${TIME},
  cost ${INT} NOT NULL,
  bytes ${INT} NOT NULL,
  salt ${INT} NOT NULL,
  attempts TEXT,
  counted ${INT},
  cancelled ${INT},
  units TEXT,
  digest TEXT,
  digest_key ${KEY},
  deadline ${TIME},
  schedule ${KEY},
  publication_id ${KEY}
) ${CHURNS};

-- The messages that count towards a category's cap. The key is a hash of the category, group and address.
CREATE TABLE gatun.cap_uses (
  message_id ${INT} NOT NULL,
  key ${KEY} NOT NULL,
  started_at ${TIME} NOT NULL,
  is_sent ${INT} NOT NULL,
  expires_at ${TIME} NOT NULL,
  PRIMARY KEY (message_id, key)
);

-- The group leads this key, since PostgreSQL is sure to look up a list only in a first column.
CREATE TABLE gatun.queues (
  grp ${KEY} NOT NULL,
  provider ${KEY} NOT NULL,
  lane ${INT} NOT NULL,
  source ${KEY} NOT NULL,
  cohort ${INT},
  topic ${KEY},
  render ${KEY},
  ready_at ${TIME},
  sequence ${INT} NOT NULL,
  held_by ${INT},
  PRIMARY KEY (grp, provider, lane, source)
) ${KEYED} ${CHURNS};

CREATE TABLE gatun.leases (
  worker ${KEY} NOT NULL,
  turn ${INT} NOT NULL,
  leased_at ${TIME} NOT NULL,
  spans TEXT NOT NULL,
  PRIMARY KEY (worker, turn)
) ${CHURNS};

CREATE TABLE gatun.outcomes (
  last_id ${INT} PRIMARY KEY,
  count ${INT} NOT NULL,
  provider ${KEY} NOT NULL,
  lane ${INT} NOT NULL,
  grp ${KEY},
  publication_id ${KEY},
  cohort ${INT},
  state ${KEY} NOT NULL,
  cause ${KEY},
  detail TEXT,
  finished_at ${TIME} NOT NULL,
  erase_at ${TIME},
  calls TEXT,
  replay TEXT
);
${
  // These live for milliseconds, so compressing them would be wasted.
  postgres
    ? 'ALTER TABLE gatun.inbox ALTER spans SET STORAGE EXTERNAL; ALTER TABLE gatun.leases ALTER spans SET STORAGE EXTERNAL;'
    : ''
}
`;

/** They come after the rows have moved, which is quicker, and frees the old names. */
export const indexes = ({ postgres }: Words) => `
DROP TABLE gatun.old_messages;
DROP TABLE gatun.old_outcomes;
DROP TABLE gatun.old_leases;
DROP TABLE gatun.spans;
ALTER TABLE gatun.holds DROP tag;

${
  postgres
    ? `CREATE INDEX messages_by_address ON gatun.messages (address) WHERE address <> '';
       CREATE INDEX messages_by_grp ON gatun.messages (grp, id) WHERE grp <> '';
       CREATE INDEX messages_by_subscriber ON gatun.messages (subscriber, cohort, id) WHERE subscriber > 0;`
    : // Sliced by id, so that a batch of random addresses or groups rewrites a few pages, not one for each.
      `CREATE INDEX messages_by_address ON gatun.messages (id >> 10, address) WHERE address <> '';
       CREATE INDEX messages_by_grp ON gatun.messages (id >> 10, grp) WHERE grp <> '';
       CREATE INDEX messages_by_subscriber ON gatun.messages (id >> 10, subscriber, cohort) WHERE subscriber > 0;`
}

CREATE INDEX messages_by_replace_key ON gatun.messages (replace_key, id) WHERE replace_key IS NOT NULL;
CREATE INDEX cap_uses_by_key ON gatun.cap_uses (key);
CREATE INDEX cap_uses_by_expiry ON gatun.cap_uses (expires_at);

CREATE INDEX inbox_in_order ON gatun.inbox
  (provider, lane, (CASE WHEN send_at < accepted_at THEN send_at ELSE accepted_at END), last_id);

CREATE INDEX waiting_by_queue ON gatun.waiting (provider, grp, lane, stage, source, rank, last_id);
CREATE INDEX waiting_to_wake ON gatun.waiting (provider, stage, lane, wake_at, last_id) WHERE wake_at IS NOT NULL;
CREATE INDEX waiting_by_deadline ON gatun.waiting (provider, deadline) WHERE deadline IS NOT NULL;
CREATE INDEX waiting_by_digest ON gatun.waiting (digest_key, last_id) WHERE digest_key IS NOT NULL;
CREATE INDEX waiting_by_schedule ON gatun.waiting (schedule, provider, last_id) WHERE schedule IS NOT NULL;

CREATE INDEX queues_in_line ON gatun.queues (provider, lane, ready_at, sequence) WHERE ready_at IS NOT NULL;
CREATE INDEX queues_of_events ON gatun.queues (topic, provider, lane, ready_at, sequence)
  WHERE topic = 'gatun' || '.events' AND ready_at IS NOT NULL;
CREATE INDEX queues_by_cohort ON gatun.queues (cohort, lane, ready_at) WHERE cohort IS NOT NULL;
CREATE INDEX queues_by_hold ON gatun.queues (held_by, provider, lane, sequence) WHERE held_by IS NOT NULL;

CREATE INDEX outcomes_by_provider ON gatun.outcomes (provider, lane, last_id);
CREATE INDEX outcomes_by_state ON gatun.outcomes (state, last_id) WHERE state <> 'sent';
CREATE INDEX outcomes_by_cause ON gatun.outcomes (cause, last_id) WHERE cause IS NOT NULL;
CREATE INDEX outcomes_by_publication ON gatun.outcomes (publication_id, last_id) WHERE publication_id IS NOT NULL;
CREATE INDEX outcomes_finished ON gatun.outcomes (finished_at) WHERE state <> 'failed';
CREATE INDEX outcomes_failed ON gatun.outcomes (finished_at) WHERE state = 'failed';
CREATE INDEX outcomes_to_erase ON gatun.outcomes (erase_at) WHERE erase_at IS NOT NULL;

CREATE INDEX groups_down ON gatun.groups (provider, down_until) WHERE down_until IS NOT NULL;
CREATE INDEX groups_slowed ON gatun.groups (provider, slowed_until) WHERE slowed_until IS NOT NULL;
CREATE INDEX suppressions_by_calls ON gatun.suppressions (provider, created_at) WHERE origin IS NOT NULL;
CREATE INDEX idempotency_keys_that_dedupe ON gatun.idempotency_keys (target) WHERE dedupes = 1;
CREATE UNIQUE INDEX holds_in_force
  ON gatun.holds (grp, provider, topic, publication, lane, schedule, workflow, cohort, address, joining, backlog, kind)
  WHERE released_at IS NULL;
`;
