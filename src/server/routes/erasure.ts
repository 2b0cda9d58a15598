import { fields } from '../../basics/validate.js';
import type { Erased, ErasureApi } from '../../erasure/types.js';
import { route } from '../route.js';
import * as s from '../schemas.js';

export const erasureRoutes = [
  route({
    id: 'erase',
    method: 'post',
    path: '/v1/erase',
    scope: 'admin',
    summary: 'Cancel what waits for one address or one group, and remove what is stored of it',
    body: fields({ to: s.text.optional(), group: s.text.optional() }),
    reply: s.model<Erased>('Erased', {
      messages: s.count,
      subscriptions: s.count,
      publications: s.count,
      runs: s.count,
      schedules: s.count,
    }),
    handle: ({ gatun, body }) => gatun.erase(body as Parameters<ErasureApi['erase']>[0]),
  }),
];
