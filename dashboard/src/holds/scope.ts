import type { Hold, HoldScope } from '../api/types';

/** Such as "the bulk lane on push". */
export function describeScope({
  provider,
  lane,
  group,
  topic,
  schedule,
  workflow,
  publication,
}: HoldScope): string {
  const subjects = [
    topic
      ? `${publication ? 'a publication to' : 'topic'} “${topic}”`
      : publication && `publication ${publication}`,
    schedule && `schedule “${schedule}”`,
    workflow && `workflow “${workflow}”`,
    lane && `the ${lane} lane`,
  ];
  const what = [subjects.filter(Boolean).join(', '), provider].filter(Boolean).join(' on ') || 'everything';
  return group ? `group “${group}” of ${what}` : what;
}

/** The scope at the start of a sentence. A provider's name keeps its case. */
export function scopeAsSubject(scope: HoldScope): string {
  const text = describeScope(scope);
  return text === scope.provider ? text : text.charAt(0).toUpperCase() + text.slice(1);
}

export function isByPerson({ kind }: Hold): boolean {
  return kind === 'pause' || kind === 'disarm';
}

/** The person's hold on exactly this scope. */
export function findPause(holds: Hold[], scope: HoldScope): Hold | undefined {
  const wanted = Object.entries(scope);
  return holds.find(
    (hold) =>
      isByPerson(hold) &&
      Object.keys(hold.scope).length === wanted.length &&
      wanted.every(([field, value]) => hold.scope[field as keyof HoldScope] === value),
  );
}
