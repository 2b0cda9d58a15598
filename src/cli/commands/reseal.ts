import type { Resealed } from '../../encryption/types.js';
import { command, report, withGatun } from '../command.js';
import { counted } from '../terminal.js';

export const reseal = command(
  'reseal',
  'seal all that is stored with the first key, while workers run',
).action(async (options) => {
  const result = await withGatun(options, (gatun) => gatun.reseal());
  report(options, result, ({ resealed }) => `Resealed ${counted(resealed, 'value')}. ${advice(result)}`);
  if (result.left > 0) process.exitCode = 1;
});

function advice({ left, unopened }: Resealed): string {
  if (unopened > 0)
    return `None of the keys opens ${counted(unopened, 'value')}: add the key that is missing.`;
  if (left > 0) return 'More keep coming. Give every process the same first key, and run this again.';
  return 'Nothing needs any other key.';
}
