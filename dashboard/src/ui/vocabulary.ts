import type { FailureCause, Lane, MessageState, RunState, StepView, Verdict } from '../api/types';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'plain';

export const LANES: readonly Lane[] = ['urgent', 'normal', 'bulk'];

export const MESSAGE_TONES: Record<MessageState, Tone> = {
  waiting: 'plain',
  sending: 'busy',
  sent: 'good',
  failed: 'bad',
  expired: 'warn',
  cancelled: 'plain',
};

export const RUN_TONES: Record<RunState, Tone> = {
  queued: 'plain',
  running: 'busy',
  parked: 'warn',
  completed: 'good',
  failed: 'bad',
  cancelled: 'plain',
};

export const STEP_TONES: Record<StepView['state'], Tone> = {
  waiting: 'busy',
  completed: 'good',
  failed: 'bad',
};

export const VERDICT_TONES: Record<Verdict, Tone> = {
  sent: 'good',
  retry: 'warn',
  throttled: 'warn',
  unknown: 'warn',
  rejected: 'bad',
  gone: 'bad',
  suspect: 'bad',
  misconfigured: 'bad',
};

export const CAUSES: Record<FailureCause, string> = {
  rejected: 'The provider refused this message.',
  gone: 'The address is dead, and is suppressed.',
  suspect: 'Either the address is dead, or it belongs to another account.',
  suppressed: 'The address is suppressed or the subscription has ended, so no call was made.',
  capped: "The address had had its category's cap, so no call was made.",
  retry: 'It ran out of retries.',
  throttled: 'The provider kept asking for a rest.',
  misconfigured: 'The provider refused our credentials or settings.',
  unknown: 'The call may or may not have arrived.',
};

export function keysOf<Key extends string>(record: Record<Key, unknown>): Key[] {
  return Object.keys(record) as Key[];
}
