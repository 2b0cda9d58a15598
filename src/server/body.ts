import { invalid, tooLarge } from '../basics/errors.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Stands in for Hono's `bodyLimit`, which opens a web stream even when the length is declared. */
export async function readBytes(request: Request, maxBytes: number): Promise<Uint8Array> {
  const check = (size: number) => {
    if (size <= maxBytes) return;
    throw tooLarge('body', `is over ${maxBytes} bytes; send less in one request`);
  };
  const declared = request.headers.get('content-length');
  if (declared !== null) {
    check(Number(declared));
    return new Uint8Array(await request.arrayBuffer());
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    size += chunk.length;
    check(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Undefined for an empty body. */
export async function readJson(request: Request, maxBytes: number): Promise<unknown> {
  const bytes = await readBytes(request, maxBytes);
  try {
    return bytes.length === 0 ? undefined : JSON.parse(utf8.decode(bytes));
  } catch {
    // The parser's own message quotes the body, which may hold a payload.
    throw invalid('body', 'is not valid JSON in UTF-8');
  }
}
