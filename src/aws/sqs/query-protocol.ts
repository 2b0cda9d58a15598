import { hash } from 'node:crypto';
import { readForm } from '../form.js';
import type { Service } from '../service.js';
import { fitForXml, xmlReplies } from '../xml.js';
import { legacyCode, sqs } from './protocol.js';

// Older SDKs send a form and read XML. There a list or a map is its items, each under a name in the singular.

type Fields = Record<string, unknown>;

const NAMESPACE = 'http://queue.amazonaws.com/doc/2012-11-05/';

const ITEM_NAMES = new Map([
  ['AttributeNames', 'AttributeName'],
  ['Attributes', 'Attribute'],
  ['Failed', 'BatchResultErrorEntry'],
  ['MessageAttributeNames', 'MessageAttributeName'],
  ['MessageAttributes', 'MessageAttribute'],
  ['Messages', 'Message'],
  ['MessageSystemAttributeNames', 'MessageSystemAttributeName'],
  ['MessageSystemAttributes', 'MessageSystemAttribute'],
  ['queueUrls', 'QueueUrl'],
  ['QueueUrls', 'QueueUrl'],
  ['Results', 'ListMessageMoveTasksResultEntry'],
  ['TagKeys', 'TagKey'],
  ['Tags', 'Tag'],
]);

/** For each map, what its keys are called. */
const KEY_NAMES = new Map([
  ['Attributes', 'Name'],
  ['MessageAttributes', 'Name'],
  ['MessageSystemAttributes', 'Name'],
  ['Tags', 'Key'],
]);

const LISTS = ['AttributeNames', 'MessageAttributeNames', 'MessageSystemAttributeNames', 'TagKeys'];

const NUMBERS = new Set([
  'DelaySeconds',
  'MaxNumberOfMessages',
  'MaxNumberOfMessagesPerSecond',
  'MaxResults',
  'VisibilityTimeout',
  'WaitTimeSeconds',
]);

/** By the name in a form: the list or map that it belongs to. An empty one comes under its own name. */
const COLLECTIONS = new Map(
  [...LISTS, ...KEY_NAMES.keys()].flatMap((name) => [
    [name, name],
    [ITEM_NAMES.get(name), name],
  ]),
);

export const sqsQuery: Service = {
  ...sqs,
  codes: { ...sqs.codes, unsupported: 'InvalidAction' },

  read(request, body) {
    const { action, input: form } = readForm(request, body);
    const { Tags, ...input } = toInput(form, action);
    if (Tags) input[action === 'CreateQueue' ? 'tags' : 'Tags'] = Tags;
    // Some clients send the request to the queue's URL instead of naming it.
    const path = request.url.pathname;
    if (/\/\d+\/[^/]+$/.test(path)) input.QueueUrl ??= path;
    return { action, input };
  },

  ...xmlReplies(NAMESPACE, toElements, legacyCode),
};

function toInput(form: Fields, action: string): Fields {
  const entries = Object.entries(form).map(([given, value]) => {
    if (NUMBERS.has(given) && typeof value === 'string' && /^-?\d+$/.test(value))
      return [given, Number(value)];
    if (given === 'Entries' || given === `${action}RequestEntry`)
      return ['Entries', itemsOf(value).map((entry) => toInput(Object(entry), action))];
    const name = COLLECTIONS.get(given);
    if (!name) return [given, value];
    const key = KEY_NAMES.get(name);
    if (!key) return [name, itemsOf(value)];
    const pairs = itemsOf(value).map((item): Fields => Object(item));
    return [
      name,
      Object.fromEntries(
        pairs.map(({ [key]: each, Value = '' }) => [typeof each === 'string' ? each : '', Value]),
      ),
    ];
  });
  return Object.fromEntries(entries);
}

/** Items are numbered, unless there is only one. */
function itemsOf(value: unknown): unknown[] {
  if (value === '') return [];
  const isNumbered =
    typeof value === 'object' && Object.keys(Object(value)).every((key) => /^\d+$/.test(key));
  return isNumbered ? Object.values(Object(value)) : [value];
}

function toElements(result: object, action: string): Fields {
  const toItem = (item: unknown) => (typeof item === 'object' && item ? toElements(item, action) : item);
  const entries = Object.entries(result).map(([name, value]) => {
    const itemName = name === 'Successful' ? `${action}ResultEntry` : (ITEM_NAMES.get(name) ?? name);
    const key = KEY_NAMES.get(name);
    if (key) return [itemName, Object.entries(value ?? {}).map(([each, Value]) => ({ [key]: each, Value }))];
    return [itemName, Array.isArray(value) ? value.map(toItem) : value];
  });
  const elements = Object.fromEntries(entries);
  // A body from SNS or the native API may have characters that XML cannot hold, and clients check its digest.
  if (elements.Body !== undefined) elements.MD5OfBody = hash('md5', fitForXml(elements.Body));
  return elements;
}
