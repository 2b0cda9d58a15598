import type { ProbeReport } from '../../topics/types.js';
import { command, own, report, withGatun } from '../command.js';
import { jsonOption, wholeNumber } from '../options.js';
import { paragraphs, styled, type Text, table } from '../terminal.js';

export const probe = command('probe', "sample a topic's cohorts, and exit with 1 if one would be held")
  .argument('<topic>')
  .addOption(jsonOption('payload', 'really sent, where the provider has no dry run'))
  .option('--sample <n>', 'addresses to try in each cohort', wholeNumber)
  .action(async (topic, options) => {
    const result = await withGatun(options, (gatun) => gatun.probe(topic, own(options)));
    report(options, result, probeView);
    // A gate that tested nothing must not open.
    if (testedNothing(result)) process.exitCode = 2;
    else if (!result.passed) process.exitCode = 1;
  });

function testedNothing({ cohorts }: ProbeReport): boolean {
  return cohorts.every(({ sampled }) => sampled === 0);
}

function probeView(result: ProbeReport): Text {
  const { passed, cohorts } = result;
  const percent = (share: number) => `${Math.round(share * 100)}%`;
  return paragraphs(
    table(
      cohorts.map(({ cohort, provider, size, method, sampled, passed, verdicts }) => ({
        cohort,
        provider,
        size,
        method,
        sampled,
        passed: method === 'skipped' ? undefined : passed,
        'verdicts (95% interval)': verdicts
          .map(
            ({ verdict, share, low, high }) =>
              `${verdict} ${percent(share)} (${percent(low)} to ${percent(high)})`,
          )
          .join(', '),
      })),
      'The topic has no subscribers.',
    ),
    cohorts.some(({ method }) => method === 'skipped') &&
      'A skipped cohort was not tested, since its provider has no dry run. Give --payload to send to a sample.',
    !passed && styled('red', 'Failed: a publication would be held.'),
    passed && (testedNothing(result) ? 'Nothing was tested.' : styled('green', 'No cohort failed.')),
  );
}
