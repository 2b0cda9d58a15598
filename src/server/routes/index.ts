import { z } from 'zod';
import { openApiDocument } from '../openapi.js';
import { type Route, route } from '../route.js';
import { erasureRoutes } from './erasure.js';
import { holdRoutes } from './holds.js';
import { keyRoutes } from './keys.js';
import { limitRoutes } from './limits.js';
import { messageRoutes } from './messages.js';
import { publicationRoutes } from './publications.js';
import { queueRoutes } from './queues.js';
import { runRoutes } from './runs.js';
import { scheduleRoutes } from './schedules.js';
import { sessionRoutes } from './session.js';
import { statusRoutes } from './status.js';
import { subscriptionRoutes } from './subscriptions.js';
import { supportRoutes } from './support.js';
import { suppressionRoutes } from './suppressions.js';
import { topicRoutes } from './topics.js';

const describeApi = route({
  id: 'openApi',
  method: 'get',
  path: '/openapi.json',
  scope: 'any',
  summary: 'Get this OpenAPI document',
  reply: z.custom<object>().meta({ type: 'object' }),
  touches: () => [],
  handle: () => openApiDocument(ROUTES_BY_TAG),
});

export const ROUTES_BY_TAG: Record<string, Route[]> = {
  Messages: [...messageRoutes, ...limitRoutes],
  Holds: holdRoutes,
  Suppressions: [...suppressionRoutes, ...erasureRoutes],
  Topics: [...topicRoutes, ...subscriptionRoutes],
  Publications: publicationRoutes,
  Queues: queueRoutes,
  Schedules: scheduleRoutes,
  Runs: runRoutes,
  Keys: keyRoutes,
  Sessions: sessionRoutes,
  Status: [...statusRoutes, ...supportRoutes, describeApi],
};
