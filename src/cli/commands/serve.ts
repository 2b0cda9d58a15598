import { Option } from '@commander-js/extra-typings';
import { invalid } from '../../basics/errors.js';
import { DEFAULT_HOST, DEFAULT_PORT } from '../../server/options.js';
import { apiKeys } from '../api-keys.js';
import { command, report, withGatun } from '../command.js';
import { createLogger, logEvents } from '../logs.js';
import { lanesOption, providersOption, wholeNumber } from '../options.js';
import { stopSignal, untilAborted } from '../stop-signal.js';
import { lines, relative } from '../terminal.js';

export const serve = command('serve', 'run the API, the dashboard and a worker')
  .addOption(new Option('--port <n>', `default: ${DEFAULT_PORT}`).env('GATUN_PORT').argParser(wholeNumber))
  .addOption(new Option('--host <address>', `default: ${DEFAULT_HOST}`).env('GATUN_HOST'))
  .addOption(lanesOption())
  .addOption(providersOption())
  .option('--no-worker', 'take requests only, and leave the sending to "gatun work"')
  .action(async (options) => {
    const stop = stopSignal();
    const [logger, { startServer }] = await Promise.all([createLogger(), import('../../server/index.js')]);
    await withGatun({ ...options, logger }, async (gatun, loaded) => {
      logEvents(gatun, logger);
      const { keys, keyFile } = apiKeys(loaded);
      const host = options.host || loaded.server.host || DEFAULT_HOST;
      const port = options.port ?? loaded.server.port;
      // Ports come first, so that a second copy started by mistake fails before it sends anything.
      const server = await startServer(gatun, { ...loaded.server, host, port, keys, logger });
      const aws =
        loaded.aws &&
        (await (
          await import('../../aws/index.js')
        )
          .startAwsEndpoint(gatun, loaded.aws, { host, logger })
          .catch(async (error: unknown) => {
            await server.close();
            throw error;
          }));
      const { lanes, providers } = options;
      const worker = options.worker ? await gatun.startWorker({ lanes, providers }) : undefined;
      report(options, { url: server.url, awsUrl: aws?.url, keyFile }, () =>
        lines(
          `Gatun is listening on ${server.url}`,
          aws && `SNS and SQS are at ${aws.url}`,
          keyFile && `GATUN_API_KEY is not set, so the key is the one in ${keyFile}`,
        ),
      );
      await untilAborted(stop);
      logger.info({}, 'Stopping once the calls under way are done');
      await Promise.all([server.close(), aws?.close(), worker?.stop()]);
    });
  });

export const work = command('work', 'run a worker alone')
  .addOption(lanesOption())
  .addOption(providersOption())
  .option('--once', 'do what is due, then stop and say when more will be')
  .option('--max-duration <duration>', 'with --once, how long it may go on, such as 50s')
  .action(async (options) => {
    const { lanes, providers, maxDuration } = options;
    if (maxDuration && !options.once) throw invalid('--max-duration', 'it goes with --once');
    const stopped = untilAborted(stopSignal());
    const logger = await createLogger();
    await withGatun({ ...options, logger }, async (gatun) => {
      logEvents(gatun, logger);
      if (options.once) {
        const result = await Promise.race([gatun.workOnce({ lanes, providers, maxDuration }), stopped]);
        if (!result) return;
        const next = result.nextDueAt?.toISOString();
        report(options, result, () =>
          next ? `More is due at ${next} (${relative(next)}).` : 'Nothing more is due.',
        );
        return;
      }
      await gatun.startWorker({ lanes, providers });
      logger.info({ lanes, providers }, 'Working');
      await stopped;
      logger.info({}, 'Stopping once the calls under way are done');
    });
  });
