import { SNS } from '@aws-sdk/client-sns';
import { SQS } from '@aws-sdk/client-sqs';

export const CREDENTIALS = { accessKeyId: 'test', secretAccessKey: 'a-secret-for-tests' };

/** Everything is explicit, so that the SDK looks nowhere for credentials or settings. */
export function clients(endpoint, more) {
  const settings = {
    endpoint,
    region: 'us-east-1',
    credentials: { ...CREDENTIALS },
    defaultsMode: 'standard',
    maxAttempts: 1,
    ...more,
  };
  return { sns: new SNS(settings), sqs: new SQS(settings) };
}

export function traceWith(client, traceId) {
  const addHeader = (next) => (args) => {
    args.request.headers['x-amzn-trace-id'] = traceId;
    return next(args);
  };
  client.middlewareStack.add(addHeader, { step: 'build' });
}

/** Makes a queue and subscribes it to a topic. */
export async function subscribedQueue({ sns, sqs }, TopicArn, QueueName, Attributes, queueAttributes) {
  const { QueueUrl } = await sqs.createQueue({ QueueName, Attributes: queueAttributes });
  const { QueueArn } = (await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['QueueArn'] })).Attributes;
  const { SubscriptionArn } = await sns.subscribe({
    TopicArn,
    Protocol: 'sqs',
    Endpoint: QueueArn,
    Attributes,
  });
  return { QueueUrl, QueueArn, SubscriptionArn };
}
