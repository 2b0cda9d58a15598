import { GatunError } from 'gatun';
import { getGatun } from '../../lib/gatun';

export async function POST() {
  const gatun = await getGatun();
  await gatun.call('api', { to: '/orders', payload: 'first' });
  await gatun.call('sms', { to: '+15550100', payload: { text: 'a'.repeat(200) } });
  const refusal = await gatun.send('nobody', {}).catch((error) => error);
  const { workers } = (await gatun.status()).providers.api.lanes.normal;
  return Response.json({ edition: 'first', workers, knowsErrors: refusal instanceof GatunError });
}
