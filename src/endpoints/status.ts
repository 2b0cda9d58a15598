import { z } from 'zod';
import type { Providers } from '../adapters/adapter.js';
import { found } from '../basics/errors.js';
import { fields, validate } from '../basics/validate.js';
import type { LimitsApi } from '../limits/types.js';
import type { MessagesApi } from '../messages/types.js';
import type { Topics, TopicsApi } from '../topics/types.js';
import type { EndpointStatus, EndpointStatusApi } from './types.js';

const querySchema = fields({ limit: z.int().min(1).max(100).default(20), cursor: z.string().optional() });

type Reads = Pick<MessagesApi<Providers>, 'get' | 'listMessages'> &
  Pick<TopicsApi<Providers, Topics>, 'getSubscription'> &
  Pick<LimitsApi<Providers>, 'groupStatus'>;

export function endpointStatusApi(reads: Reads): EndpointStatusApi {
  return {
    async endpointStatus(id, query = {}) {
      const paging = validate(querySchema, query);
      const subscription = found(
        await reads.getSubscription(validate(z.string(), id, 'subscription')),
        'subscription',
        id,
      );
      const { provider, group: name } = subscription;
      const [page, group] = await Promise.all([
        reads.listMessages({ subscription: id, ...paging }),
        name === undefined ? undefined : reads.groupStatus(provider, name),
      ]);
      const items: EndpointStatus['deliveries']['items'] = [];
      // One at a time, since each is read with its payload.
      for (const summary of page.items) {
        const message = await reads.get(summary.id);
        if (!message) continue;
        const { payload: _payload, result: _result, ...delivery } = message;
        items.push(delivery);
      }
      return { subscription, ...(group && { group }), deliveries: { ...page, items } };
    },
  };
}
