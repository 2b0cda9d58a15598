import { applyIntents, findIntents, MESSAGES_SUBJECT } from '../core/index.js';
import type { Runtime } from './runtime.js';

/** Applies what callers' transactions have asked for so far. It does not chase what they ask for meanwhile. */
export async function settleIntents(runtime: Runtime): Promise<void> {
  if (runtime.dialect !== 'postgres') return;
  for (let upTo: number | undefined; ; ) {
    const { subjects, lastId } = await runtime.run(findIntents, upTo ?? Number.MAX_SAFE_INTEGER);
    if (subjects.length === 0) return;
    upTo ??= lastId;
    const topics = subjects.filter((subject) => subject !== MESSAGES_SUBJECT);
    if (topics.length > 0) await runtime.run(applyIntents, topics);
    // A provider cannot be locked after a topic, so cancels have a transaction of their own.
    if (topics.length < subjects.length) await runtime.run(applyIntents, [MESSAGES_SUBJECT]);
  }
}
