import { z } from 'zod';
import { GatunError } from '../../basics/errors.js';
import { validate } from '../../basics/validate.js';
import { AwsError } from '../errors.js';
import type { Action, Context } from '../service.js';

/** Only the name at its end counts, so that the URLs in a client's settings go on working. */
export const queueUrl = z
  .string('give the URL of a queue')
  .transform((url) => url.slice(url.lastIndexOf('/') + 1));

export function missing(parameter: string): AwsError {
  return new AwsError('MissingParameter', `The request must contain the parameter ${parameter}.`);
}

/** Unlike SNS, SQS has a code of its own for a parameter that is left out. */
export function action<Input>(
  schema: z.ZodType<Input>,
  run: (context: Context, input: Input) => Promise<object | undefined>,
): Action {
  function check(input: unknown): Input {
    try {
      return validate(schema, input);
    } catch (error) {
      const field = (error instanceof GatunError && error.field) || '';
      throw /^[A-Z]\w*$/.test(field) && !Object.hasOwn(Object(input), field) ? missing(field) : error;
    }
  }
  return (context, input) => run(context, check(input));
}
