import type { Keyring } from '../basics/keyring.js';
import { alertSealed, lockProvider, operation } from '../core/index.js';
import type { Definition } from './definition.js';
import type { ScheduleRow } from './rows.js';

// A stored schedule keeps each private value as JSON text of its own, which is what a keyring seals. Its times, target
// and addresses stay plain, so that a process with no key can list and erase it.

const PRIVATE = ['payload', 'payloads', 'attributes', 'options', 'input'];

function withPrivateValues(json: string, change: (value: never) => unknown): Definition {
  const definition = JSON.parse(json);
  const action = definition.send ?? definition.publish ?? definition.run;
  for (const holder of [action, ...(action.fallback ?? [])])
    for (const field of PRIVATE) if (field in holder) holder[field] = change(holder[field] as never);
  return definition;
}

export function sealDefinition(json: string, keyring: Keyring): string {
  return JSON.stringify(withPrivateValues(json, (value) => keyring.seal(JSON.stringify(value))));
}

export function resealDefinition(json: string, keyring: Keyring): string {
  return JSON.stringify(withPrivateValues(json, (text) => keyring.reseal(text)));
}

/** With its private values. It throws if one cannot be opened. */
export function openDefinition({ stored, definition }: ScheduleRow, keyring: Keyring): Definition {
  return stored
    ? withPrivateValues(definition, (text) => JSON.parse(keyring.open(text)))
    : JSON.parse(definition);
}

/** An alert is kept from repeating by a provider's state, and not every schedule has a provider. */
export const alertUnopened = operation('schedules.alertUnopened', 'write', async (tx, why: string) =>
  alertSealed(await lockProvider(tx, '@schedules'), why),
);
