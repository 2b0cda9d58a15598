import { InvalidArgumentError } from 'commander';

export const listOf = (known) => (text) => {
  const names = text.split(',');
  if (names.every((name) => known.includes(name))) return names;
  throw new InvalidArgumentError(`Choose from ${known.join(', ')}.`);
};

export function positive(text) {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('Give a number above zero.');
}
