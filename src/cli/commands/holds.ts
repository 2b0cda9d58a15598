import { userInfo } from 'node:os';
import type { Hold, HoldScope } from '../../core/index.js';
import { ask, command, listCommand, own, pageView } from '../command.js';
import { laneOption, providerOption } from '../options.js';
import { counted, lines, paragraphs, relative, styled, type Text } from '../terminal.js';

const HOLDS_SHOWN = 20;

function scopedCommand(name: string, description: string) {
  return command(name, description)
    .addOption(providerOption())
    .addOption(laneOption())
    .option('--group <key>', 'only this group of --provider')
    .option('--topic <name>', 'only this topic')
    .option('--schedule <name>', 'only this schedule')
    .option('--workflow <name>', 'only this workflow')
    .option('--publication <id>', 'only this publication')
    .option('--author <name>', 'default: your user name')
    .option('--reason <text>', 'why, for whoever comes next');
}

export const pause = scopedCommand('pause', 'hold what matches every option given, or everything')
  .option('--fallback', 'let the messages that have a fallback take it')
  .action((options) =>
    ask(
      options,
      (gatun) => gatun.pause({ author: userName(), ...own(options) }),
      (hold) => lines(`Paused ${describeScope(hold.scope)}.`, `Lift it with: ${resumeCommand(hold.id)}`),
    ),
  );

export const resume = scopedCommand('resume', "lift the holds on a scope, and Gatun's own inside it")
  .option('--id <id>', 'only this hold or stop')
  .option('--anyway', 'finish a held backlog though most of it fails')
  .action(({ reason: _reason, ...options }) =>
    ask(
      options,
      (gatun) => gatun.resume({ author: userName(), ...own(options) }),
      ({ released, remaining, replayed, ended }) =>
        paragraphs(
          lines(
            released.length + ended === 0 &&
              'No hold has that scope, so nothing was lifted. A wait that the provider stated ends only with --id; see gatun status.',
            ...released.map(({ scope, reason }) => `Lifted the hold on ${describeScope(scope)}: ${reason}`),
            ended > 0 && `Ended ${counted(ended, 'stop')}.`,
            replayed > 0 && `Queued ${counted(replayed, 'failed message')} again.`,
          ),
          holdsInForce(remaining, Date.now()),
        ),
    ),
  );

export const holds = listCommand('holds', 'list holds, past and present')
  .option('--active', 'only those in force')
  .action((options) =>
    ask(
      options,
      (gatun) => gatun.listHolds(own(options)),
      pageView('There are no holds.', (hold: Hold) => ({
        id: hold.id,
        scope: describeScope(hold.scope),
        kind: hold.kind,
        by: hold.author,
        made: relative(hold.createdAt),
        lifted: hold.releasedAt ? `${relative(hold.releasedAt)} by ${hold.releasedBy}` : 'in force',
        reason: hold.reason,
      })),
    ),
  );

/** Each hold in plain words, with the command that lifts it. */
export function holdsInForce(active: Hold[], now: number): Text {
  return lines(
    ...active
      .slice(0, HOLDS_SHOWN)
      .flatMap((hold) => [
        styled('red', `Held: ${describeScope(hold.scope)}. ${hold.reason}`),
        `  By ${hold.author}, ${relative(hold.createdAt, now)}. Lift it with: ${resumeCommand(hold.id)}`,
      ]),
    active.length > HOLDS_SHOWN && 'There are more: see "gatun holds --active".',
  );
}

function describeScope(scope: HoldScope): string {
  const parts = Object.entries(scope).filter(([, value]) => value !== undefined);
  return parts.map(([field, value]) => `${field} ${value}`).join(', ') || 'everything';
}

/** By id, so that no group's name ends up in a command that someone will paste into a shell. */
export function resumeCommand(id: string): string {
  return `gatun resume --id ${id}`;
}

export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run as a user that has no name.
    return 'cli';
  }
}
