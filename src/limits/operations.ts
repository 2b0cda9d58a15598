import { changeGroupSettings, changeLimit, lockProvider, operation, readGroup } from '../core/index.js';
import type { Window } from '../rules/limit.js';
import type { GroupRules } from '../rules/policy.js';
import { listGroups, readGroupStatus } from './groups.js';

interface Group {
  provider: string;
  grp: string;
}

export const setLimit = operation(
  'limits.set',
  'write',
  async (tx, { provider, windows }: { provider: string; windows: Window[] | undefined }) =>
    changeLimit(await lockProvider(tx, provider), windows),
);

export const setGroup = operation(
  'limits.setGroup',
  'write',
  async (tx, { provider, grp, rules }: Group & { rules: Partial<GroupRules> | null }) =>
    changeGroupSettings(await lockProvider(tx, provider), [grp], ({ subscribed }) => ({
      ...rules,
      subscribed,
    })),
);

export const getGroup = operation(
  'limits.getGroup',
  'read',
  async ({ db }, { provider, grp }: Group): Promise<Partial<GroupRules>> =>
    JSON.parse((await readGroup(db, provider, grp)).settings ?? '{}'),
);

export const limitOperations = [setLimit, setGroup, getGroup, listGroups, readGroupStatus];
