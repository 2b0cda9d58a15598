// The only link to the engine's source: the dashboard shares its types and none of its code.
export type { Verdict } from '../../../src/adapters/adapter';
export type { AddressStatus } from '../../../src/addresses/types';
export type { Page } from '../../../src/basics/page';
export type {
  Attempt,
  FailureCause,
  Hold,
  HoldScope,
  MessageState,
  Suppression,
} from '../../../src/core/types';
export type { EndpointStatus } from '../../../src/endpoints/types';
export type { Resumed } from '../../../src/holds/types';
export type { GroupStatus, GroupSummary } from '../../../src/limits/types';
export type {
  MessageFilter,
  MessageSummary,
  MessageView,
  Replayed,
} from '../../../src/messages/types';
export type { QueueStatus } from '../../../src/queues/types';
export type { Lane } from '../../../src/rules/lanes';
export type { ScheduleView } from '../../../src/schedules/types';
export type { Caller } from '../../../src/server/access';
export type { LaneStatus, ProviderStatus, Status, Stop, WaitingFor } from '../../../src/status/types';
export type { CohortProgress, Publication, Subscription, TopicSummary } from '../../../src/topics/types';
export type { RunState, RunSummary, RunView, StepView } from '../../../src/workflows/types';
