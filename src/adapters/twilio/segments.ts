import loadCalculator from './load-calculator.cjs';

/** This many characters fit one segment in either encoding. */
const ALWAYS_ONE = 70;

let last = { text: '', segments: 1 };

/** The segments that Twilio counts and bills for a text, by Twilio's own calculator. */
export function countSegments(text: string): number {
  if (text.length <= ALWAYS_ONE) return 1;
  // The calculator is slow, and a batch of announcements repeats one text.
  if (text !== last.text) {
    const { SegmentedMessage } = loadCalculator();
    last = { text, segments: new SegmentedMessage(text).segmentsCount };
  }
  return last.segments;
}
