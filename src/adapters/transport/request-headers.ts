import { z } from 'zod';

export const headerValueSchema = z
  .string('give the value as text')
  .trim()
  .max(8192)
  .regex(/^[\t\x20-\x7e\x80-\xff]*$/, 'must be one line of Latin-1 text');

/** These describe the connection, which is the transport's to manage. */
export const CONNECTION_HEADERS: ReadonlySet<string> = new Set([
  'connection',
  'content-length',
  'expect',
  'host',
  'keep-alive',
  'transfer-encoding',
  'upgrade',
]);

const CREDENTIAL_HEADERS = new Set([
  'authorization',
  'proxy-authorization',
  'cookie',
  'x-api-key',
  'api-key',
]);

const NO_CREDENTIALS = `a message is stored, so it must hold no credentials; give them in the provider's "headers" or "auth"`;

/** Headers as they were checked and are sent. A message stores them as they were given. */
export function normalHeaders(headers: Readonly<Record<string, string>>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(headers).map(([name, value]) => [name.toLowerCase(), String(value).trim()]),
  );
}

function headers(objection: (name: string) => string | undefined) {
  return z
    .record(z.string(), headerValueSchema)
    .superRefine((given, context) => {
      for (const name of Object.keys(given)) {
        const message = objection(name.toLowerCase());
        if (message) context.addIssue({ code: 'custom', path: [name], message });
      }
    })
    .transform(normalHeaders);
}

/** The schemas of a provider's headers and of a message's. `reserved` are those that the adapter sets. */
export function headerSchemas(reserved: readonly string[] = []) {
  function nameObjection(name: string): string | undefined {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) return 'is not a valid header name';
    return CONNECTION_HEADERS.has(name) || reserved.includes(name)
      ? 'is set by Gatun; leave it out'
      : undefined;
  }
  return {
    provider: headers(nameObjection),
    message: headers((name) => (CREDENTIAL_HEADERS.has(name) ? NO_CREDENTIALS : nameObjection(name))),
  };
}

export const { provider: providerHeadersSchema, message: messageHeadersSchema } = headerSchemas();
