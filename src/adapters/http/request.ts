import { z } from 'zod';
import { invalid } from '../../basics/errors.js';
import { fields, validate } from '../../basics/validate.js';
import type { Delivery, Draft } from '../adapter.js';
import type { HttpRequest } from '../transport/http1.js';
import { messageHeadersSchema, normalHeaders } from '../transport/request-headers.js';
import type { BaseUrl } from './base-url.js';

const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'] as const;

type QueryValue = string | number | boolean;

export interface HttpMessageOptions {
  /** Default: POST with a payload, GET without. */
  method?: (typeof METHODS)[number] | (string & {});
  query?: Record<string, QueryValue | readonly QueryValue[] | undefined>;
  headers?: Record<string, string>;
  /** How the payload becomes the body. Default `json`; `text` and `base64` take a string. */
  encoding?: 'json' | 'text' | 'base64';
  /** As with `fetch`, a refusal such as a 404 is a result and not a failure, and the body stays unparsed. */
  asFetch?: boolean;
}

const queryValue = z.union([z.string(), z.number(), z.boolean()]);

const optionsSchema = fields({
  method: z
    .string()
    .toUpperCase()
    .pipe(z.enum(METHODS, `use one of ${METHODS.join(', ')}`))
    .optional(),
  query: z
    .record(
      z.string(),
      z.union([queryValue, z.array(queryValue)], 'give text, a number or a list').optional(),
    )
    .optional(),
  headers: messageHeadersSchema.optional(),
  encoding: z.enum(['json', 'text', 'base64']).optional(),
  asFetch: z.boolean().optional(),
});

export function checkOptions(options: unknown) {
  return validate(optionsSchema, options, 'options');
}

export function checkRequest({ payload, options }: Draft<unknown, HttpMessageOptions>): undefined {
  if (options === undefined) return;
  const { method, encoding = 'json' } = checkOptions(options);
  if (payload === undefined) return;
  if (method === 'GET' || method === 'HEAD') {
    throw invalid('payload', `a ${method} has no body; put the values in options.query`);
  }
  if (encoding === 'text') validate(z.string('give the body as text'), payload, 'payload');
  if (encoding === 'base64') validate(z.base64('give the body in base64'), payload, 'payload');
}

const CONTENT_TYPES = {
  json: 'application/json',
  text: 'text/plain; charset=utf-8',
  base64: 'application/octet-stream',
};

export function buildRequest(
  base: BaseUrl,
  providerHeaders: Record<string, string>,
  delivery: Delivery<unknown, HttpMessageOptions>,
): HttpRequest {
  const { method, query, headers: own, encoding = 'json' } = delivery.options ?? {};
  const body = bodyOf(delivery, encoding);
  const headers: Record<string, string> = { 'idempotency-key': delivery.id };
  if (body !== undefined) headers['content-type'] = CONTENT_TYPES[encoding];
  Object.assign(headers, providerHeaders, own && normalHeaders(own));
  return {
    origin: base.origin,
    path: base.path(delivery.to, query && searchParams(query)),
    method: method?.toUpperCase() ?? (body === undefined ? 'GET' : 'POST'),
    headers,
    body,
  };
}

function bodyOf(delivery: Delivery, encoding: keyof typeof CONTENT_TYPES): HttpRequest['body'] {
  if (encoding === 'json' || delivery.payloadJson === undefined) return delivery.payloadJson;
  const text = String(delivery.payload);
  return encoding === 'text' ? text : Buffer.from(text, 'base64');
}

function searchParams(query: NonNullable<HttpMessageOptions['query']>): URLSearchParams {
  const params = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) params.append(name, String(value));
  }
  return params;
}
