// Runs Debian's awscli, boto3 and Celery against an endpoint on loopback. They speak SQS's Query protocol.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { createGatun } from 'gatun';
import { startAwsEndpoint } from 'gatun/aws';

const credentials = { accessKeyId: 'test', secretAccessKey: 'a-secret-for-tests' };
const folder = mkdtempSync(join(tmpdir(), 'gatun-aws-clients-'));
const gatun = await createGatun({ database: join(folder, 'gatun.db'), providers: {} });
const endpoint = await startAwsEndpoint(gatun, { port: 0, credentials: [credentials] });

// Nothing is inherited, so no client can find real credentials or another host.
const env = {
  PATH: '/usr/bin:/bin',
  HOME: folder,
  LANG: 'C.UTF-8',
  PYTHONDONTWRITEBYTECODE: '1',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_ACCESS_KEY_ID: credentials.accessKeyId,
  AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
  AWS_DEFAULT_REGION: 'us-east-1',
  ENDPOINT: endpoint.url,
};

async function run(program, args) {
  const cwd = fileURLToPath(new URL('.', import.meta.url));
  return (await promisify(execFile)(program, args, { env, cwd, timeout: 180_000 })).stdout;
}

async function checkCli() {
  const aws = async (words, ...more) =>
    JSON.parse(
      (await run('aws', [
        '--endpoint-url',
        endpoint.url,
        '--output',
        'json',
        ...words.split(' '),
        ...more,
      ])) || '{}',
    );
  const { QueueUrl } = await aws('sqs create-queue --queue-name cli --tags team=shop');
  const onQueue = (words) => aws(`sqs ${words} --queue-url ${QueueUrl}`);
  const { Attributes } = await onQueue('get-queue-attributes --attribute-names All');
  const { TopicArn } = await aws('sns create-topic --name cli');
  await aws(
    `sns subscribe --topic-arn ${TopicArn} --protocol sqs --notification-endpoint ${Attributes.QueueArn}`,
  );
  const { MessageId } = await aws(`sns publish --topic-arn ${TopicArn} --message`, 'a <b> & é');
  const [{ Body, ReceiptHandle }] = (await onQueue('receive-message --wait-time-seconds 5')).Messages;
  assert.deepEqual([JSON.parse(Body).MessageId, JSON.parse(Body).Message], [MessageId, 'a <b> & é']);
  await onQueue(`delete-message --receipt-handle ${ReceiptHandle}`);
  assert.deepEqual(await gatun.countQueue('cli'), { ready: 0, delayed: 0, pulled: 0 });
  await assert.rejects(aws('sqs get-queue-url --queue-name none'), /NonExistentQueue/);
}

const checks = {
  awscli: checkCli,
  boto3: () => run('python3', ['with_boto3.py']),
  Celery: () => run('python3', ['with_celery.py']),
};

try {
  for (const [name, check] of Object.entries(checks)) {
    await check();
    console.log(`${name} works.`);
  }
} finally {
  await endpoint.close();
  await gatun.close();
  rmSync(folder, { recursive: true });
}
