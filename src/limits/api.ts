import { z } from 'zod';
import type { Providers } from '../adapters/adapter.js';
import { checkWindows } from '../adapters/resolve.js';
import { groupFields } from '../adapters/settings.js';
import { fields, pageFields, validate } from '../basics/validate.js';
import { listProviders } from '../messages/read.js';
import { groupSchema } from '../messages/schemas.js';
import { limitSchema } from '../rules/schemas.js';
import type { Runtime } from '../runtime/runtime.js';
import { listGroups, readGroupStatus } from './groups.js';
import { getGroup, setGroup, setLimit } from './operations.js';
import { presentOverride } from './override.js';
import type { LimitsApi } from './types.js';

const groupSettingsSchema = fields(groupFields).nullable();
const querySchema = fields({
  ...pageFields,
  by: z.enum(['backlog', 'failures', 'stops']).default('backlog'),
});

export function limitsApi(runtime: Runtime): LimitsApi<Providers> {
  /** A provider that has left the config may still have messages. */
  async function shown(name: string): Promise<string> {
    const isFormer = !runtime.known(name) && (await runtime.run(listProviders, undefined)).includes(name);
    return isFormer ? name : (await runtime.find(name)).name;
  }

  return {
    async setLimit(name, limit) {
      const provider = await runtime.find(name);
      const windows = limit === null ? undefined : validate(limitSchema, limit, 'limit');
      checkWindows(provider, windows);
      await runtime.run(setLimit, { provider: provider.name, windows });
    },

    async setGroup(name, group, settings) {
      const provider = await runtime.find(name);
      const given = validate(groupSettingsSchema, settings);
      checkWindows(provider, given?.limit);
      const rules = given && { windows: given.limit, concurrency: given.concurrency, ordered: given.ordered };
      await runtime.run(setGroup, {
        provider: provider.name,
        grp: validate(groupSchema, group, 'group'),
        rules,
      });
    },

    async getGroup(name, group) {
      const { name: provider } = await runtime.find(name);
      const grp = validate(groupSchema, group, 'group');
      return presentOverride(await runtime.run(getGroup, { provider, grp }));
    },

    async listGroups(name, query = {}) {
      return runtime.run(listGroups, { ...validate(querySchema, query), provider: await shown(name) });
    },

    async groupStatus(name, group) {
      const grp = validate(groupSchema, group, 'group');
      const provider = await shown(name);
      return runtime.run(readGroupStatus, { provider, grp, description: runtime.descriptions[provider] });
    },
  };
}
