import { createHmac, hash } from 'node:crypto';
import { Pool } from 'undici';
import { CREDENTIALS } from './clients.js';

const FORM = 'application/x-www-form-urlencoded';
const hmac = (key, text) => createHmac('sha256', key).update(text).digest();

/** Signs requests and does no more, so it costs a small part of what an SDK does. Replies come as text. */
export function signedClient(url) {
  const pool = new Pool(url);
  const { host } = new URL(url);
  const keys = new Map();

  function post(service, path, body, type, target) {
    const time = new Date().toISOString().replace(/[-:]|\.\d+/g, '');
    const scope = `${time.slice(0, 8)}/us-east-1/${service}/aws4_request`;
    if (!keys.has(scope))
      keys.set(scope, scope.split('/').reduce(hmac, `AWS4${CREDENTIALS.secretAccessKey}`));
    const signed = { host, 'x-amz-date': time, ...(target && { 'x-amz-target': target }) };
    const names = Object.keys(signed).join(';');
    const lines = Object.entries(signed).map(([name, value]) => `${name}:${value}\n`);
    const digest = hash('sha256', `POST\n${path}\n\n${lines.join('')}\n${names}\n${hash('sha256', body)}`);
    const signature = hmac(keys.get(scope), `AWS4-HMAC-SHA256\n${time}\n${scope}\n${digest}`).toString('hex');
    const authorization = `AWS4-HMAC-SHA256 Credential=${CREDENTIALS.accessKeyId}/${scope}, SignedHeaders=${names}, Signature=${signature}`;
    const headers = { ...signed, authorization, 'content-type': type };
    return pool.request({ method: 'POST', path, headers, body }).then((reply) => reply.body.text());
  }

  return {
    query: (service, parameters, path = '/') =>
      post(service, path, String(new URLSearchParams(parameters)), FORM),
    json: (action, input) =>
      post('sqs', '/', JSON.stringify(input), 'application/x-amz-json-1.0', `AmazonSQS.${action}`),
    close: () => pool.close(),
  };
}
