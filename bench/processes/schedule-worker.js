import { createGatun, handler } from '../../dist/index.js';
import { now, sleep } from '../tools.js';

export default async function scheduleWorker({ database }) {
  const reached = [];
  const gatun = await createGatun({
    database,
    providers: { work: handler(({ to }) => void reached.push(to)) },
  });
  return {
    start: async () => void (await gatun.startWorker()),
    stop: () => gatun.close(),
    reached: () => reached,
    /** Milliseconds of CPU in each second. */
    async idleCost(duration) {
      const [before, startedAt] = [process.cpuUsage(), now()];
      await sleep(duration);
      const { user, system } = process.cpuUsage(before);
      return (user + system) / (now() - startedAt);
    },
  };
}
