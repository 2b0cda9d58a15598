import { operation } from '../core/index.js';
import { ensureIdKey } from '../store/id-key.js';

/** Gives the key to the keyring of the thread in which operations run, and returns it for the host's. */
export const loadIdKey = operation('engine.loadIdKey', 'write', async ({ db }, _: undefined) => {
  const key = await ensureIdKey(db);
  db.keyring.ids.useKey(key);
  return key;
});
