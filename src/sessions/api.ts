import type { Core } from '../dispatch/core.js';
import { endSession, hasSessionEnded } from './operations.js';
import type { SessionsApi } from './types.js';

export function sessionsApi(core: Core): SessionsApi {
  return {
    endSession: (id, lifetime) => core.run(endSession, { id, lifetime }),
    hasSessionEnded: (id) => core.run(hasSessionEnded, id),
  };
}
