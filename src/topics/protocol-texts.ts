import { tryJson } from '../basics/json.js';
import type { Attributes } from '../filters/attributes.js';
import { RESERVED_PREFIX } from '../filters/compile-filter.js';

// An SNS message may have a text for each protocol, and a filter on the body reads the one that its subscriber gets.

/** The attribute with what an SNS message has beside its text, as JSON. Clients cannot use a name like it. */
export const SNS_ATTRIBUTE = `${RESERVED_PREFIX}SNS`;

export const PROTOCOLS = ['sqs', 'http', 'https'] as const;
export type Protocol = (typeof PROTOCOLS)[number];

/** Of a subscription that was made through SNS, from its `data`. */
export function protocolOf(data: unknown): Protocol | undefined {
  return PROTOCOLS.find((protocol) => protocol === Object(data).sns?.protocol);
}

export function protocolTexts(attributes: Attributes): [Protocol, string][] {
  const texts = Object(Object(tryJson(String(attributes[SNS_ATTRIBUTE] ?? '{}'))).texts);
  return PROTOCOLS.flatMap((protocol) =>
    typeof texts[protocol] === 'string' ? [[protocol, texts[protocol]]] : [],
  );
}
