import type { Context } from 'hono';

/** The header's key, unless the body says for itself how repeats are known. `part` tells a batch's messages apart. */
export function withHeaderKey<Body>(c: Context, body: Body, part = ''): Body {
  const key = c.req.header('idempotency-key');
  const { idempotencyKey, dedupe } = Object(body);
  if (!key || typeof body !== 'object' || idempotencyKey !== undefined || dedupe !== undefined) return body;
  return { ...body, idempotencyKey: key + part };
}
