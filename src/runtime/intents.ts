import { applyIntents, findIntents, MESSAGES_SUBJECT } from '../core/index.js';
import type { Runtime } from './runtime.js';

/**
 * Applies what callers' transactions have asked for so far. It does not chase what they ask for meanwhile.
 * Without `wholeCancels` it takes one step of a large cancel, and does not wait for the rest.
 */
export async function settleIntents(runtime: Runtime, { wholeCancels = true } = {}): Promise<void> {
  if (runtime.dialect !== 'postgres') return;
  let upTo = Number.MAX_SAFE_INTEGER;
  for (let cancelsToo = true; ; cancelsToo = wholeCancels) {
    const { subjects, lastId } = await runtime.run(findIntents, { upTo, cancelsToo });
    if (lastId === undefined) return;
    upTo = Math.min(upTo, lastId);
    const topics = subjects.filter((subject) => subject !== MESSAGES_SUBJECT);
    if (topics.length > 0) await runtime.run(applyIntents, topics);
    // A provider cannot be locked after a topic, so cancels have a transaction of their own.
    if (topics.length < subjects.length) await runtime.run(applyIntents, [MESSAGES_SUBJECT]);
  }
}

/** For whoever goes by subscriptions, since no worker may be running to apply the changes to them. */
export function settleSubscriptions(runtime: Runtime): Promise<void> {
  return settleIntents(runtime, { wholeCancels: false });
}
