import fc from 'fast-check';
import { expect, test } from 'vitest';
import { durationSchema } from '../../dist/basics/time-schemas.js';
import { limitSchema } from '../../dist/rules/schemas.js';

const RUNS = { seed: 20_270_102, numRuns: 3000 };
const TEN_YEARS = 3650 * 86_400_000;

const UNITS = Object.entries({
  'ms millisecond milliseconds': 1,
  's sec secs second seconds': 1000,
  'm min mins minute minutes': 60_000,
  'h hr hrs hour hours': 3_600_000,
  'd day days': 86_400_000,
  'w week weeks': 604_800_000,
}).flatMap(([names, ms]) => names.split(' ').map((name) => [name, ms]));

/** A number and a unit, with the milliseconds that a person means by them. */
const term = fc
  .tuple(fc.integer({ min: 4, max: 400 }), fc.constantFrom('', ' '), fc.constantFrom(...UNITS))
  .map(([quarters, gap, [unit, ms]]) => ({ text: `${quarters / 4}${gap}${unit}`, ms: (quarters / 4) * ms }));

/** The pieces of both grammars, and what people type by mistake. */
const PIECES = [
  ...'0 1 5 50 000 . , _ / - + e M S ms s m h d w day min month y per ５ ٣'.split(' '),
  ' ',
  '\n',
  '\0',
];
const nearMiss = fc.string({ unit: fc.constantFrom(...PIECES), maxLength: 6 });
const spliced = (texts) =>
  fc
    .tuple(texts, fc.nat(12), fc.nat(1), fc.constantFrom(...PIECES))
    .map(([text, at, cut, piece]) => text.slice(0, at) + piece + text.slice(at + cut));

/** Judges what `schema` accepts of the inputs, of which it must accept some, refuse some and throw on none. */
function fuzz(schema, inputs, judge) {
  const outcomes = new Set();
  fc.assert(
    fc.property(fc.oneof(inputs, nearMiss, fc.anything({ withBigInt: true })), (input) => {
      const { success, data, error } = schema.safeParse(input);
      outcomes.add(success);
      if (success) judge(data, input);
      else expect(error.issues[0].message.length).toBeLessThan(400);
    }),
    RUNS,
  );
  expect(outcomes.size).toBe(2);
}

test('a duration is the sum of its terms, however its units are spelt', () => {
  fc.assert(
    fc.property(fc.array(term, { minLength: 1, maxLength: 5 }), fc.constantFrom('', ' '), (terms, gap) => {
      const sum = terms.reduce((total, { ms }) => total + ms, 0);
      expect(durationSchema.parse(terms.map(({ text }) => text).join(gap))).toBe(sum);
    }),
    RUNS,
  );
});

test('a limit is read as its count and its window, however they are spelt', () => {
  const count = fc.integer({ min: 1, max: 2 ** 31 - 1 });
  const separator = fc.constantFrom('', ',', '_');
  const per = fc.constantFrom('/', ' / ', ' per ');
  const window = fc.oneof(term, fc.constantFrom(...UNITS.map(([text, ms]) => ({ text, ms }))));
  fc.assert(
    fc.property(count, separator, per, window, (max, separator, per, { text, ms }) => {
      const limit = max.toLocaleString('en-US').replaceAll(',', separator) + per + text;
      expect(limitSchema.parse(limit)).toEqual([{ text: limit, max, length: ms }]);
    }),
    RUNS,
  );
});

test('anything else is refused as a duration, or means what its terms say', () => {
  const units = new Map(UNITS);
  fuzz(durationSchema, spliced(term.map(({ text }) => text)), (ms, input) => {
    expect(ms >= 0 && ms <= TEN_YEARS).toBe(true);
    if (typeof input === 'number') return;
    const terms = input.replaceAll(' ', '').match(/[\d.]+[^\d.]*/g);
    const meant = terms.map((text) => Number.parseFloat(text) * units.get(text.replace(/^[\d.]+/, '')));
    expect(ms).toBeCloseTo(meant.reduce((a, b) => a + b));
  });
});

test('anything else is refused as a limit, or gives windows that can be kept', () => {
  const limit = fc.tuple(fc.nat(5000), term).map(([max, { text }]) => `${max}/${text}`);
  const texts = fc.oneof(spliced(limit), fc.array(fc.oneof(limit, spliced(limit)), { maxLength: 3 }));
  fuzz(limitSchema, texts, (windows) => {
    for (const [index, { text, max, length }] of windows.entries()) {
      expect(Number.isSafeInteger(max) && max >= 1 && length >= 1 && length <= TEN_YEARS).toBe(true);
      expect(max).toBe(Number(text.split(/\/|per/)[0].replace(/[,_]/g, '')));
      expect(length).toBeGreaterThan(windows[index - 1]?.length ?? 0);
    }
  });
});

// A pattern that backtracked would outlast the test's timeout on these.
test.each(['1', '1s', '1.', '1,000', ' ', '1/'])('a million times %j is refused by both', (piece) => {
  for (const text of [`${piece.repeat(1e6)}!`, `1/${piece.repeat(1e6)}!`]) {
    expect(durationSchema.safeParse(text).success).toBe(false);
    expect(limitSchema.safeParse(text).success).toBe(false);
  }
});
