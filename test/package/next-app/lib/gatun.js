import { createGatun, http } from 'gatun';
import { twilio } from 'gatun/providers';

const { DATABASE, SCHEMA, PROVIDER_URL } = process.env;

async function open() {
  const gatun = await createGatun({
    database: DATABASE,
    schema: SCHEMA,
    providers: {
      api: http({ baseUrl: PROVIDER_URL }),
      sms: twilio({ accountSid: 'AC0', authToken: 'token', from: '+15550199', endpoint: PROVIDER_URL }),
    },
  });
  await gatun.startWorker();
  return gatun;
}

export function getGatun() {
  globalThis.gatun ??= open().catch((error) => {
    globalThis.gatun = undefined;
    throw error;
  });
  return globalThis.gatun;
}
