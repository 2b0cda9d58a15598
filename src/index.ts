export type {
  Adapter,
  AddressedProvider,
  CallbackActions,
  DeliveredSubscription,
  Delivery,
  Draft,
  Provider,
  ReceiptVerdict,
  Reply,
  Verdict,
} from './adapters/adapter.js';
export { type BatchHandlerOptions, batchHandler } from './adapters/batch-handler.js';
export { type HandlerOptions, handler } from './adapters/handler.js';
export { type HttpOptions, type HttpProvider, http } from './adapters/http/http.js';
export type { HttpMessageOptions } from './adapters/http/request.js';
export type { HttpResult } from './adapters/http/result.js';
export type { ReplyView, RequestView } from './adapters/http/views.js';
export type { QueueOptions } from './adapters/queue.js';
export { queue } from './adapters/queue.js';
export type {
  DefaultFallbackStep,
  GroupSettings,
  ProviderSettings,
  StepOptions,
} from './adapters/settings.js';
export {
  Gone,
  Misconfigured,
  Rejected,
  Retry,
  Suspect,
  Throttled,
  Unknown,
} from './adapters/verdict-errors.js';
export { type WebhookMessageOptions, type WebhookOptions, webhook } from './adapters/webhook/webhook.js';
export type * from './addresses/types.js';
export type { Clock } from './basics/clock.js';
export { type ErrorCode, GatunError } from './basics/errors.js';
export type { Logger } from './basics/logger.js';
export type { Page, PageQuery } from './basics/page.js';
export type { Duration, Instant } from './basics/time.js';
export type {
  Accepted,
  Attempt,
  Events,
  FailureCause,
  GatunEvent,
  Hold,
  HoldScope,
  MessageState,
  Receipt,
  Received,
  Suppression,
} from './core/index.js';
export type { Encryption, Resealed } from './encryption/types.js';
export type * from './endpoints/types.js';
export { type BackedUp, type BackupOptions, backupDatabase } from './engine/backup-database.js';
export { type Copied, type CopyOptions, copyDatabase } from './engine/copy-database.js';
export { createGatun } from './engine/create-gatun.js';
export type * from './engine/types.js';
export type * from './erasure/types.js';
export type { Attributes } from './filters/attributes.js';
export type * from './holds/types.js';
export type * from './keys/types.js';
export type * from './limits/types.js';
export { NotSentError } from './messages/call.js';
export type * from './messages/types.js';
export type * from './queues/types.js';
export type { Cost, Units } from './rules/cost.js';
export type { Lane } from './rules/lanes.js';
export type { CalendarQuota, Limit } from './rules/limit.js';
export type { RetryOptions } from './rules/schemas.js';
export type { Category } from './runtime/categories.js';
export type { EventsApi, LocalEvents } from './runtime/events.js';
export type * from './schedules/types.js';
export type * from './status/types.js';
export type { Transaction } from './store/store.js';
export type * from './suppressions/types.js';
export { topic } from './topics/topic.js';
export type * from './topics/types.js';
export type * from './workflows/types.js';
export { workflow } from './workflows/workflow.js';
