import type { Words } from '../ddl.js';

export const workflows = ({ INT, TIME, KEY, KEYED, CHURNS }: Words) => `
  CREATE TABLE gatun.workflows (name ${KEY} PRIMARY KEY, max_active ${INT}) ${KEYED};

  CREATE TABLE gatun.runs (
    id ${INT} PRIMARY KEY,
    salt ${INT} NOT NULL,
    workflow ${KEY} NOT NULL,
    lane ${INT} NOT NULL,
    grp ${KEY} NOT NULL,
    source TEXT NOT NULL,
    trace TEXT,
    singleton_key ${KEY},
    parent_id TEXT,
    parent_step ${INT},
    created_at ${TIME} NOT NULL,
    due_at ${TIME} NOT NULL,
    rank ${TIME} NOT NULL,
    state ${KEY} NOT NULL,
    version ${INT} NOT NULL DEFAULT 0,
    retried_in ${INT} NOT NULL DEFAULT 0,
    wake_id ${INT},
    awake ${INT} NOT NULL DEFAULT 0,
    in_line ${INT} NOT NULL DEFAULT 0,
    alarm_at ${TIME},
    alarm_id ${INT},
    failed_on ${INT},
    finished_at ${TIME},
    outcome TEXT
  ) ${CHURNS};
  CREATE INDEX runs_by_state ON gatun.runs (state, id);
  CREATE INDEX runs_by_workflow ON gatun.runs (workflow, state, id);
  CREATE INDEX runs_by_due_time ON gatun.runs (due_at, rank);
  CREATE INDEX runs_in_line ON gatun.runs (workflow, lane, rank) WHERE in_line = 1;
  CREATE INDEX runs_finished ON gatun.runs (state, finished_at) WHERE finished_at IS NOT NULL;
  CREATE UNIQUE INDEX runs_singleton ON gatun.runs (workflow, singleton_key)
    WHERE singleton_key IS NOT NULL AND finished_at IS NULL;

  -- Apart from the run, whose row is rewritten at every step.
  CREATE TABLE gatun.run_inputs (run_id ${INT} PRIMARY KEY, input TEXT NOT NULL);

  CREATE TABLE gatun.run_steps (
    run_id ${INT} NOT NULL,
    position ${INT} NOT NULL,
    version ${INT} NOT NULL,
    key TEXT,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    target ${KEY},
    message_id ${INT},
    state TEXT NOT NULL,
    seen ${INT},
    spare ${INT} NOT NULL DEFAULT 0,
    most_asked ${INT},
    started_at ${TIME} NOT NULL,
    finished_at ${TIME},
    value TEXT,
    PRIMARY KEY (run_id, position)
  );
  CREATE UNIQUE INDEX run_steps_callbacks ON gatun.run_steps (target) WHERE kind = 'callback';

  -- Results that their run has not taken yet. Those of sleeps and timeouts are dated ahead.
  CREATE TABLE gatun.run_results (
    run_id ${INT} NOT NULL,
    position ${INT} NOT NULL,
    state TEXT NOT NULL,
    finished_at ${TIME} NOT NULL,
    overdue ${INT} NOT NULL DEFAULT 0,
    value TEXT,
    PRIMARY KEY (run_id, position)
  ) ${KEYED} ${CHURNS};
`;
