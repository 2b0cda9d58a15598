import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { z } from 'zod';
import type { Providers } from '../adapters/adapter.js';
import { consoleLogger, type Logger } from '../basics/logger.js';
import { fields, lineSchema, validate } from '../basics/validate.js';
import type { Gatun } from '../engine/types.js';
import { BodyReader } from '../server/body.js';
import { listen, type Server } from '../server/listen.js';
import { DEFAULT_HOST } from '../server/options.js';
import { refuseShortKeys } from '../server/short-keys.js';
import { Waits } from '../server/waits.js';
import type { Topics } from '../topics/types.js';
import type { Workflows } from '../workflows/types.js';
import { type AwsConfig, awsConfigSchema } from './config.js';
import { AwsError } from './errors.js';
import { Names } from './names.js';
import { type Context, type Incoming, type Reply, type Service, translate } from './service.js';
import { verifySignature } from './signature.js';
import { sns } from './sns/protocol.js';
import { CERTIFICATE_PATH, serveCertificate } from './sns/signing.js';
import { SizeLimits } from './sns/size-limits.js';
import { sqs } from './sqs/protocol.js';
import { sqsQuery } from './sqs/query-protocol.js';

/** Room for the largest message with every character escaped. */
const MAX_BODY_BYTES = 4 * 2 ** 20;

const optionsSchema = fields({ host: lineSchema(255).optional(), logger: z.custom<Logger>().optional() });

const utf8 = new TextDecoder();

/**
 * Serves the SNS and SQS APIs on a port of their own. It starts no worker.
 *
 * @example
 * const endpoint = await startAwsEndpoint(gatun, { port: 4566, credentials: [{ accessKeyId, secretAccessKey }] });
 */
export async function startAwsEndpoint<P extends Providers, T extends Topics, W extends Workflows>(
  typed: Gatun<P, T, W>,
  config: AwsConfig,
  options: { host?: string; logger?: Logger } = {},
): Promise<Server> {
  // Names and payloads arrive as text here, so the engine's own checks take over from the compiler's.
  const gatun = typed as unknown as Gatun;
  const { port, credentials, region, accountId, url } = validate(awsConfigSchema, config, 'aws');
  const { host = DEFAULT_HOST, logger = consoleLogger } = validate(optionsSchema, options);
  const keys = credentials.map(({ accessKeyId, secretAccessKey }) => ({
    name: accessKeyId,
    key: secretAccessKey,
  }));
  refuseShortKeys(keys, host, 'aws.credentials');
  const secrets = new Map(keys.map(({ name, key }) => [name, key]));
  const waits = new Waits(gatun.clock);
  const sizeLimits = new SizeLimits(gatun);
  const bodies = new BodyReader(gatun.clock, MAX_BODY_BYTES);

  async function answer(request: Request, incoming: IncomingMessage): Promise<Reply> {
    const { method } = request;
    const headers = incoming.headers as Incoming['headers'];
    const asked: Incoming = { method, url: new URL(request.url), headers };
    const service = serviceFor(asked);
    const requestId = randomUUID();
    function explain(error: unknown): AwsError {
      const known = translate(service, error);
      if (!known) logger.error({ err: error, service: service.name, requestId }, 'A request failed');
      return known ?? new AwsError('InternalError', `Gatun failed; its log has request ${requestId}.`, 500);
    }

    async function perform(body: Uint8Array): Promise<Reply> {
      const path = method === 'GET' ? asked.url.pathname : '';
      if (CERTIFICATE_PATH.test(path)) return serveCertificate(path, await gatun.signingKey());
      // An HTTP subscriber has no key. It fetches its SubscribeURL, whose token is the proof.
      const confirming =
        service === sns &&
        method === 'GET' &&
        headers.authorization === undefined &&
        asked.url.searchParams.get('Action') === 'ConfirmSubscription';
      const accessKeyId = confirming ? '' : verifySignature(asked, body, service.name, secrets);
      const { action, input } = service.read(asked, utf8.decode(body));
      const run = Object.hasOwn(service.actions, action) ? service.actions[action] : undefined;
      if (!run || (confirming && action !== 'ConfirmSubscription')) {
        const supported = Object.keys(service.actions).join(', ');
        throw new AwsError(service.codes.unsupported, `That action is not supported; use ${supported}.`);
      }
      const context: Context = {
        gatun,
        names: new Names(region, accountId, url ?? `http://${headers.host}`),
        sizeLimits,
        accessKeyId,
        traceHeader: headers['x-amzn-trace-id'],
        hold: (work) => waits.hold(request, work),
        explain,
      };
      return service.reply(action, await run(context, input), requestId);
    }

    return bodies
      .read({ request, incoming }, perform)
      .catch((error) => service.refuse(explain(error), requestId));
  }

  const listener = getRequestListener(
    async (request, { incoming, outgoing }) => {
      const { status, headers, body } = await answer(request, incoming as IncomingMessage);
      (outgoing as ServerResponse)
        .writeHead(status, { ...headers, 'content-length': Buffer.byteLength(body) })
        .end(body);
      return RESPONSE_ALREADY_SENT;
    },
    { overrideGlobalObjects: false },
  );
  return listen({ listener, close: () => waits.stop() }, { host, port, field: 'aws' });
}

/** In the Query protocol, only the scope of its signature says which service a request is for. */
function serviceFor({ headers }: Incoming): Service {
  if ('x-amz-target' in headers) return sqs;
  return headers.authorization?.includes('/sqs/aws4_request') ? sqsQuery : sns;
}
