import { Option } from '@commander-js/extra-typings';
import { found, invalid } from '../../basics/errors.js';
import { ask, command, own } from '../command.js';
import { limitList, wholeNumber } from '../options.js';
import { json, lines, paragraphs } from '../terminal.js';
import { describeLimits } from './status.js';
import { groupView } from './support.js';

export const limit = command('limit', "replace a provider's whole limit, or show it")
  .argument('<provider>')
  .argument('[limits...]', 'such as 100/s "30000 tokens/min" "50000/month UTC"')
  .option('--reset', "go back to the config's")
  .action((provider, given, { reset, ...options }) => {
    if (reset && given.length > 0) throw invalid('--reset', 'give this or limits, not both');
    return ask(
      options,
      async (gatun) => {
        if (reset || given.length > 0)
          await gatun.setLimit(provider, reset ? null : given.flatMap(limitList));
        const { limits, configuredLimits, learnedPaces } = found(
          (await gatun.status()).providers[provider],
          'provider',
          provider,
        );
        const learnedRate = learnedPaces.find(({ group }) => group === undefined)?.rate;
        return { provider, limits, configuredLimits, learnedRate };
      },
      (status) =>
        lines(
          `${provider}: ${describeLimits(status) ?? 'no limit'}`,
          status.learnedRate !== undefined &&
            `It goes at ${status.learnedRate}/s, a pace learned from throttling.`,
        ),
    );
  });

export const group = command(
  'group',
  'show how one group stands, or override its limit, concurrency or ordering',
)
  .argument('<provider>')
  .argument('<group>')
  .option('--limit <limits>', 'such as 5/s, or 5/s,1000/day', limitList)
  .option('--concurrency <n>', 'calls under way at once', wholeNumber)
  .option('--ordered', 'one call at a time, in order')
  .addOption(new Option('--reset', 'remove the override').conflicts(['limit', 'concurrency', 'ordered']))
  .action((provider, name, { reset, ...options }) => {
    const settings = reset ? null : own(options);
    if (settings && Object.keys(settings).length === 0)
      return ask(
        options,
        async (gatun) => {
          const status = await gatun.groupStatus(provider, name);
          return { ...status, settings: status.override ?? null };
        },
        (status) =>
          paragraphs(
            groupView(status),
            status.settings ? json(status.settings) : `${name} has no override on ${provider}.`,
          ),
      );
    return ask(
      options,
      async (gatun) => {
        const merged = settings && { ...(await gatun.getGroup(provider, name)), ...settings };
        await gatun.setGroup(provider, name, merged);
        return { provider, group: name, settings: merged };
      },
      () => `${reset ? 'Removed' : 'Stored'} the override for ${name} on ${provider}.`,
    );
  });
