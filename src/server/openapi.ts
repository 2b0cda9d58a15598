import { OpenAPIHono, type RouteConfig } from '@hono/zod-openapi';
import { z } from 'zod';
import { VERSION } from '../basics/version.js';
import { CSRF_HEADER, SESSION_COOKIE } from './access.js';
import { idempotencyHeaderSchema } from './idempotency-header.js';
import { PROBLEM_TYPE, problemSchema } from './problems.js';
import { type Route, successStatus } from './route.js';

export function openApiDocument(routesByTag: Record<string, Route[]>): object {
  const api = new OpenAPIHono();
  const registry = api.openAPIRegistry;
  registry.registerComponent('securitySchemes', 'key', { type: 'http', scheme: 'bearer' });
  registry.registerComponent('securitySchemes', 'customerKey', {
    type: 'http',
    scheme: 'bearer',
    description: "Made by POST /v1/keys. It reaches its owner's subscriptions and their deliveries.",
  });
  registry.registerComponent('securitySchemes', 'session', {
    type: 'apiKey',
    in: 'cookie',
    name: SESSION_COOKIE,
    description: `Made by POST /session. Every request but a GET also needs the ${CSRF_HEADER} header.`,
  });
  for (const [tag, routes] of Object.entries(routesByTag)) {
    for (const route of routes) registry.registerPath({ ...operation(route), tags: [tag] });
  }
  return api.getOpenAPI31Document({
    openapi: '3.1.0',
    info: { title: 'Gatun', version: VERSION },
    // Relative to this document, so that it is right wherever the app is mounted.
    servers: [{ url: '.' }],
  });
}

function operation(route: Route): RouteConfig {
  const { id, method, path, summary, scope, query, reply, replyType = 'application/json' } = route;
  const params = path.match(/(?<={)\w+/g) ?? [];
  const choices = scope === 'any' ? [[]] : [scope].flat().map((each) => [each]);
  const security = choices.flatMap((scopes): Record<string, string[]>[] => [
    { key: scopes },
    { session: scopes },
  ]);
  if (route.forCustomer) security.push({ customerKey: [] });
  return {
    operationId: id,
    method,
    path,
    summary,
    security: scope === 'none' ? [] : security,
    request: {
      params: z.object(Object.fromEntries(params.map((name) => [name, z.string()]))),
      query,
      headers: route.readsIdempotencyKey ? idempotencyHeaderSchema : undefined,
      body: requestBody(route),
    },
    responses: {
      [successStatus(route)]: {
        description: 'Success',
        content: reply && { [replyType]: { schema: reply } },
      },
      default: { description: 'A problem', content: { [PROBLEM_TYPE]: { schema: problemSchema } } },
    },
  };
}

function requestBody({ body, streams }: Route) {
  if (streams) {
    return {
      required: true,
      content: Object.fromEntries(streams.map((type) => [type, { schema: z.string() }])),
    };
  }
  return body && { required: !body.safeParse({}).success, content: { 'application/json': { schema: body } } };
}
