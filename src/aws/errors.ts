/** A message may quote the name of a parameter, which can be as long as the request. */
const MAX_MESSAGE_LENGTH = 1000;

/** An error under one of AWS's codes, from which the SDKs make their typed exceptions. */
export class AwsError extends Error {
  override readonly name = 'AwsError';

  constructor(
    readonly code: string,
    message: string,
    readonly status = 400,
  ) {
    super(message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH)}…` : message);
  }

  get isSendersFault(): boolean {
    return this.status < 500;
  }
}
