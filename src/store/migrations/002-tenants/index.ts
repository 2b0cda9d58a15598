import type { Db } from '../../store.js';
import { ddl } from '../ddl.js';
import { scopeDedupeKeys } from './dedupe-keys.js';
import { explanations } from './explanations.js';
import { intents } from './intents.js';
import { customerKeys } from './keys.js';
import { moveLeases, moveMessages, moveOutcomes, moveSpans } from './messages.js';
import { queueUpkeep } from './queues.js';
import { storedSchedules } from './schedules.js';
import { addProtocolsToFilters } from './sns-filters.js';
import { moveFeeds, moveGroups, moveHolds, moveProviders, tieSuspectsToGuards } from './state.js';
import { indexes, tables } from './tables.js';
import { moveTopics } from './topics.js';
import { moveWorkflows } from './workflows.js';

export async function tenants(db: Db): Promise<void> {
  const words = ddl(db.dialect);
  await db.script(tables(words));
  await db.script(customerKeys(words));
  await db.script(storedSchedules(words));
  await db.script(intents(words));
  await db.script(queueUpkeep(words));
  await moveMessages(db);
  await moveSpans(db);
  await moveLeases(db);
  await moveOutcomes(db);
  await moveProviders(db);
  await moveGroups(db);
  await moveHolds(db);
  await tieSuspectsToGuards(db);
  await moveFeeds(db);
  await scopeDedupeKeys(db);
  await moveTopics(db, words);
  await addProtocolsToFilters(db);
  await moveWorkflows(db, words);
  await db.script(explanations(words));
  await db.script(indexes(words));
}
