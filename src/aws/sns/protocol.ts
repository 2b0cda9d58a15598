import { AwsError } from '../errors.js';
import { readForm } from '../form.js';
import type { Service } from '../service.js';
import { xmlReplies } from '../xml.js';
import { confirmationActions } from './confirmation.js';
import { publishActions } from './publish.js';
import { subscriptionActions } from './subscriptions.js';
import { tagActions } from './tags.js';
import { topicActions } from './topics.js';

const NAMESPACE = 'http://sns.amazonaws.com/doc/2010-03-31/';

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
  read: readForm,
  ...xmlReplies(NAMESPACE, (result) => toElements(result)),
};

function toElements(value: unknown, name?: string): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return { member: value.map((item) => toElements(item)) };
  const entries = Object.entries(value).map(([key, item]) => [key, toElements(item, key)]);
  return name === 'Attributes'
    ? { entry: entries.map(([key, value]) => ({ key, value })) }
    : Object.fromEntries(entries);
}
