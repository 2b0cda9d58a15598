import type { MessageSummary } from '../api/types';
import { Badge } from '../ui/parts';
import { MESSAGE_TONES } from '../ui/vocabulary';

export function MessageState({ state, undelivered }: Pick<MessageSummary, 'state' | 'undelivered'>) {
  return undelivered ? (
    <Badge tone="bad">undelivered</Badge>
  ) : (
    <Badge tone={MESSAGE_TONES[state]}>{state}</Badge>
  );
}
