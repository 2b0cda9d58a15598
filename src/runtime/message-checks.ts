import { hash } from 'node:crypto';
import type { Draft } from '../adapters/adapter.js';
import { checkUnits, type ResolvedProvider } from '../adapters/resolve.js';
import { invalid } from '../basics/errors.js';
import { within } from '../basics/validate.js';
import { type Charge, type Cost, describeAmount, meansCalls } from '../rules/cost.js';
import { limitBelow } from '../rules/limit.js';
import type { DefaultStep, StepRules } from '../rules/policy.js';

// An address and a group must fit one index entry on PostgreSQL, with the provider's name.
export const MAX_GROUP_BYTES = 256;

/** Checks an address, and gives the group that a message to it is in. */
export function groupFor(
  { name, adapter, requiresGroup }: ResolvedProvider,
  to?: string,
  given?: string,
): string {
  const implied = adapter.checkAddress?.(to)?.group;
  const grp = given ?? (implied ? asGroup(implied) : '');
  if (!grp && requiresGroup) throw invalid('group', `provider ${name} requires one, such as the tenant's id`);
  return grp;
}

/** Shortens an address that serves as a group, keeping different ones apart. */
export function asGroup(address: string): string {
  if (Buffer.byteLength(address) <= MAX_GROUP_BYTES) return address;
  return `${[...address].slice(0, 48).join('')}#${hash('sha256', address, 'base64url')}`;
}

/** Checks content, and gives its cost in slots: what the adapter counts, unless the sender states more. */
export function costFor(
  provider: ResolvedProvider,
  draft: Partial<Draft>,
  given: Charge = { cost: 1 },
): number {
  const { name, adapter, policy } = provider;
  const { to, payload, options } = draft;
  const cost = Math.max(given.cost, adapter.checkContent?.({ to, payload, options })?.cost ?? 1);
  if (cost > 1 && policy.batch)
    throw invalid(
      'cost',
      `a call of ${name} takes one slot, whatever it carries; count its messages in a named unit`,
    );
  const charge = { cost, units: given.units };
  const exceeded = limitBelow(charge, policy.limits, policy.limits.perGroup);
  if (!exceeded) return cost;
  const amount = describeAmount(charge, exceeded.unit);
  throw invalid('cost', `${amount} is too much for ${name}'s limit of ${exceeded.text}; split the message`);
}

/** A sender's `cost`, as slots and named units. */
export function toCharge(provider: ResolvedProvider, given: Cost = 1): Charge {
  if (typeof given === 'number') return { cost: given };
  const entries = Object.entries(given);
  const named = entries.filter(([unit]) => !meansCalls(unit));
  checkUnits(
    provider,
    'cost',
    named.map(([unit]) => unit),
  );
  return {
    cost: Math.max(1, ...entries.flatMap(([unit, amount]) => (meansCalls(unit) ? amount : []))),
    units: named.length > 0 ? Object.fromEntries(named) : undefined,
  };
}

/** Checks the steps of a fallback that begins at `first`, and gives the provider of each. */
export function checkSteps(
  find: (name: string) => ResolvedProvider,
  first: ResolvedProvider,
  steps: readonly StepRules[],
): ResolvedProvider[] {
  let before = first;
  return steps.map(({ provider, unlessDelivered }, index) =>
    within(`fallback[${index}]`, () => {
      if (unlessDelivered !== undefined && !before.hasReceipts)
        throw invalid(
          'unlessDelivered',
          `${before.name} gives no receipts, so every message would go twice; set them up first`,
        );
      before = find(provider);
      return before;
    }),
  );
}

/** As `checkSteps`, for those that a provider or a subscription gives to all its messages. */
export function checkDefaultSteps(
  find: (name: string) => ResolvedProvider,
  first: ResolvedProvider,
  steps: readonly DefaultStep[],
): void {
  for (const [index, provider] of checkSteps(find, first, steps).entries()) {
    const { to, options } = steps[index] as DefaultStep;
    within(`fallback[${index}]`, () => {
      if (provider.name === first.name && to === undefined)
        throw invalid('provider', 'name another provider');
      if (to !== undefined) provider.adapter.checkAddress?.(to);
      if (options !== undefined) provider.adapter.checkOptions?.(options);
    });
  }
}
