import { invalid } from '../basics/errors.js';
import type { Runtime } from '../runtime/runtime.js';
import type { ResealedBatch, RowKey } from '../store/reseal.js';
import { reseal, SEALED_COLUMNS } from './operations.js';
import type { EncryptionApi } from './types.js';

/** Workers copy sealed values from row to row meanwhile, so only a pass that finds nothing to do shows that none is left. */
const MAX_PASSES = 4;

export function encryptionApi(runtime: Runtime): EncryptionApi {
  async function pass() {
    const total = { resealed: 0, busy: 0, unopened: 0 };
    for (const column of SEALED_COLUMNS.keys()) {
      let after: RowKey | undefined;
      do {
        const batch: ResealedBatch = await runtime.run(reseal, { column, after });
        total.resealed += batch.resealed;
        total.busy += batch.busy;
        total.unopened += batch.unopened;
        after = batch.last;
      } while (after);
    }
    return total;
  }

  return {
    async reseal() {
      if (runtime.keyring.keys.length === 0)
        throw invalid('encryption', 'the config has no keys to reseal with');
      let resealed = 0;
      for (let passes = 1; ; passes++) {
        const last = await pass();
        const stale = last.resealed + last.busy;
        resealed += last.resealed;
        if (stale === 0 || passes === MAX_PASSES)
          return { resealed, left: stale + last.unopened, unopened: last.unopened };
      }
    },
  };
}
