import XmlBuilder from 'fast-xml-builder';
import { AwsError } from '../errors.js';
import type { Service } from '../service.js';
import { confirmationActions } from './confirmation.js';
import { parseForm } from './form.js';
import { publishActions } from './publish.js';
import { subscriptionActions } from './subscriptions.js';
import { tagActions } from './tags.js';
import { topicActions } from './topics.js';

const VERSION = '2010-03-31';
const NAMESPACE = `http://sns.amazonaws.com/doc/${VERSION}/`;

const xml = new XmlBuilder({ ignoreAttributes: false });

/** SNS speaks the Query protocol: a form goes in, and XML comes out. */
export const sns: Service = {
  name: 'sns',
  actions: {
    ...topicActions,
    ...tagActions,
    ...subscriptionActions,
    ...confirmationActions,
    ...publishActions,
  },
  codes: { invalid: 'InvalidParameter', unsupported: 'InvalidAction' },
  missing: ({ message }) => new AwsError('NotFound', message, 404),

  read(request, body) {
    const form = request.method === 'GET' ? new URL(request.url).searchParams : new URLSearchParams(body);
    const { Action, Version, ...input } = parseForm(form);
    return { action: typeof Action === 'string' ? Action : '', input };
  },

  reply: (action, result = {}, RequestId) =>
    respond(200, RequestId, `${action}Response`, {
      [`${action}Result`]: toElements(result),
      ResponseMetadata: { RequestId },
    }),

  refuse({ code, message, status, isSendersFault }, RequestId) {
    const error = { Type: isSendersFault ? 'Sender' : 'Receiver', Code: code, Message: message };
    return respond(status, RequestId, 'ErrorResponse', { Error: toElements(error), RequestId });
  },
};

function respond(status: number, requestId: string, root: string, content: object): Response {
  const headers = { 'content-type': 'text/xml; charset=utf-8', 'x-amzn-requestid': requestId };
  return new Response(xml.build({ [root]: { '@_xmlns': NAMESPACE, ...content } }), { status, headers });
}

function toElements(value: unknown, name?: string): unknown {
  // XML cannot hold these characters, even escaped.
  if (typeof value === 'string') return value.replace(/[^\P{Cc}\t\n\r]|[\ufffe\uffff]/gu, '\ufffd');
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return { member: value.map((item) => toElements(item)) };
  const entries = Object.entries(value).map(([key, item]) => [key, toElements(item, key)]);
  return name === 'Attributes'
    ? { entry: entries.map(([key, value]) => ({ key, value })) }
    : Object.fromEntries(entries);
}
