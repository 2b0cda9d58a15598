import { changeGroupSettings } from '../dispatch/ledger/group-settings.js';
import { Ledger } from '../dispatch/ledger/ledger.js';
import { operation } from '../dispatch/operation.js';
import type { GroupRules } from '../rules/policy.js';

interface GroupOverride {
  provider: string;
  grp: string;
  rules: Partial<GroupRules> | null;
}

export const setGroup = operation(
  'messages.setGroup',
  'write',
  async (tx, { provider, grp, rules }: GroupOverride) => {
    const ledger = await Ledger.open(tx, provider);
    await changeGroupSettings(ledger, [grp], ({ subscribed }) => ({ ...rules, subscribed }));
    await ledger.save();
  },
);
