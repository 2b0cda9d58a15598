import { createHash } from 'node:crypto';
import { z } from 'zod';
import { sum } from '../basics/collections.js';
import { fields, validate } from '../basics/validate.js';
import type { Lane } from '../rules/lanes.js';
import { laneSchema } from '../rules/schemas.js';

/** As they are stored. Binary values are in base64. */
export const storedAttributesSchema = z.record(z.string(), z.object({ Type: z.string(), Value: z.string() }));
export type MessageAttributes = z.output<typeof storedAttributesSchema>;

const LANE_ATTRIBUTE = 'gatun.lane';
const NAME = /^(?!aws\.|amazon\.)(?=.{1,256}$)[\p{L}\p{M}\p{N}_-]+(\.[\p{L}\p{M}\p{N}_-]+)*$/iu;
const NAME_HELP =
  'a name has up to 256 letters, digits, dashes, underscores and inner dots, and does not start with AWS. or Amazon.';
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/** Some SDKs send these empty. AWS has never implemented them. */
const noList = z.tuple([], 'is not supported').optional();

const valueSchema = fields({
  DataType: z
    .string()
    .max(256)
    .regex(/^(String|Number|Binary)(\..+)?$/, 'use String, Number or Binary'),
  StringValue: z.string().optional(),
  BinaryValue: z.base64().optional(),
  StringListValues: noList,
  BinaryListValues: noList,
})
  .transform(({ DataType: Type, StringValue, BinaryValue }) => ({
    Type,
    Value: (isBinary(Type) ? BinaryValue : StringValue) ?? '',
  }))
  .refine(({ Value }) => Value !== '', 'must have a value of its type that is not empty')
  .refine(
    ({ Type, Value }) => !Type.startsWith('Number') || (NUMBER.test(Value) && Number.isFinite(Number(Value))),
    'is not a number',
  );

export const messageAttributesSchema = z
  .record(z.string().regex(NAME), valueSchema, {
    error: ({ code }) => (code === 'invalid_key' ? NAME_HELP : undefined),
  })
  .default({});

export function isBinary(type: string): boolean {
  return type.startsWith('Binary');
}

export function laneOf(attributes: MessageAttributes): Lane | undefined {
  const lane = attributes[LANE_ATTRIBUTE];
  return lane && validate(laneSchema, lane.Value, `MessageAttributes.${LANE_ATTRIBUTE}`);
}

/** As AWS counts it: the body, and each attribute's name, type and value. */
export function sizeOf(body: string, attributes: MessageAttributes): number {
  const sizes = Object.entries(attributes).map(
    ([name, { Type, Value }]) => Buffer.byteLength(name + Type) + Buffer.byteLength(Value, encodingOf(Type)),
  );
  return Buffer.byteLength(body) + sum(sizes);
}

/** The size of a batch entry that may yet prove to be invalid. */
export function sizeOfEntry(body: unknown, attributes: unknown): number {
  return sizeOf(
    typeof body === 'string' ? body : '',
    (attributes !== undefined && messageAttributesSchema.safeParse(attributes).data) || {},
  );
}

export function md5OfAttributes(attributes: MessageAttributes): string | undefined {
  const entries = Object.entries(attributes).sort(([a], [b]) => (a < b ? -1 : 1));
  if (entries.length === 0) return undefined;
  const md5 = createHash('md5');
  const addWithLength = (bytes: Buffer) => {
    const length = Buffer.alloc(4);
    length.writeUInt32BE(bytes.length);
    md5.update(length).update(bytes);
  };
  for (const [name, { Type, Value }] of entries) {
    addWithLength(Buffer.from(name));
    addWithLength(Buffer.from(Type));
    md5.update(Uint8Array.of(isBinary(Type) ? 2 : 1));
    addWithLength(Buffer.from(Value, encodingOf(Type)));
  }
  return md5.digest('hex');
}

function encodingOf(type: string): BufferEncoding {
  return isBinary(type) ? 'base64' : 'utf8';
}
