import type { Context } from 'hono';
import { z } from 'zod';

const HEADER = 'Idempotency-Key';

export const idempotencyHeaderSchema = z.object({
  [HEADER]: z
    .string()
    .optional()
    .describe(
      "The `idempotencyKey`, where the body has neither that nor `dedupe`. In a batch, each message's position is added to it.",
    ),
});

/** The header's key, unless the body says for itself how repeats are known. `part` tells a batch's messages apart. */
export function withHeaderKey<Body>(c: Context, body: Body, part = ''): Body {
  const key = c.req.header(HEADER);
  const { idempotencyKey, dedupe } = Object(body);
  if (!key || typeof body !== 'object' || idempotencyKey !== undefined || dedupe !== undefined) return body;
  return { ...body, idempotencyKey: key + part };
}
