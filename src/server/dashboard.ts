import type { Context, Hono } from 'hono';
import { secureHeaders } from 'hono/secure-headers';
import { getMimeType } from 'hono/utils/mime';
import { found } from '../basics/errors.js';
import { nodeBindings } from './node-bindings.js';

const SELF = ["'self'"];
const NONE = ["'none'"];

const pageHeaders = secureHeaders({
  // Whether a host is HTTPS-only is for its owner to say.
  strictTransportSecurity: false,
  xFrameOptions: 'DENY',
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: [...SELF, 'data:'],
    fontSrc: SELF,
    connectSrc: SELF,
    formAction: SELF,
    baseUri: NONE,
    frameAncestors: NONE,
  },
});

/** The dashboard's own files hold no data, and must load before anyone can sign in. */
export function addDashboard(app: Hono): void {
  app.get('/', pageHeaders, (c) => {
    // Express strips its mount path from the URL, and keeps the whole of it here.
    const [path = ''] = (nodeBindings(c)?.incoming.originalUrl ?? c.req.url).split('?');
    // The page's relative URLs resolve under the mount point only if its own ends in a slash.
    if (!path.endsWith('/')) return c.redirect(`.${path.slice(path.lastIndexOf('/'))}/`);
    return sendFile(c, 'index.html', 'no-cache');
  });
  app.get('/assets/:file{\\w[\\w.-]*}', pageHeaders, (c) =>
    sendFile(c, `assets/${c.req.param('file')}`, 'public, max-age=31536000, immutable'),
  );
}

async function sendFile(c: Context, name: string, cacheControl: string): Promise<Response> {
  const { default: files } = await import('./dashboard-files.cjs');
  return c.body(Buffer.from(found(files[name], 'dashboard file', name), 'base64'), 200, {
    'content-type': getMimeType(name) ?? 'application/octet-stream',
    'cache-control': cacheControl,
  });
}
