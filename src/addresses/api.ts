import type { Providers } from '../adapters/adapter.js';
import { must } from '../basics/errors.js';
import { validate } from '../basics/validate.js';
import { addressSchema } from '../messages/schemas.js';
import type { MessageSummary, MessagesApi } from '../messages/types.js';
import type { Runtime } from '../runtime/runtime.js';
import type { SuppressionsApi } from '../suppressions/types.js';
import { listPending } from '../topics/pending.js';
import type { Topics, TopicsApi } from '../topics/types.js';
import type { AddressesApi } from './types.js';

const LATEST = 20;

type Lists = Pick<MessagesApi<Providers>, 'get' | 'listMessages'> &
  Pick<TopicsApi<Providers, Topics>, 'listSubscriptions'> &
  Pick<SuppressionsApi, 'listSuppressions'>;

export function addressesApi(runtime: Runtime, lists: Lists): AddressesApi {
  async function explained(message: MessageSummary) {
    const waitingFor = message.state === 'waiting' && (await lists.get(message.id))?.waitingFor;
    return waitingFor ? { ...message, waitingFor } : message;
  }

  return {
    async addressStatus(given) {
      const to = validate(addressSchema, given, 'to');
      const [subscriptions, suppressions] = await Promise.all([
        lists.listSubscriptions({ to }),
        lists.listSuppressions({ to }),
      ]);
      const publications = await runtime.run(listPending, {
        subscriptions: subscriptions.items.map(({ id }) => must(runtime.keyring.ids.parseSubscription(id))),
        limit: LATEST,
        providers: runtime.descriptions,
      });
      // Last, so that a delivery which is made meanwhile is shown twice rather than not at all.
      const latest = await lists.listMessages({ to, limit: LATEST });
      const messages = { ...latest, items: await Promise.all(latest.items.map(explained)) };
      return { to, messages, subscriptions, suppressions, publications };
    },
  };
}
