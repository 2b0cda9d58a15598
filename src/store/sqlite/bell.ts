import { closeSync, constants, type FSWatcher, openSync, readSync, watch, writeSync } from 'node:fs';
import { EVERYTHING } from '../store.js';

/** The first line of a file beside the database holds the last ring. */
interface Ring {
  serial: number;
  sender: string;
  /** The serial of the last ring by anyone else. */
  lastOther: number;
  topics: string[];
}

const bellPath = (databasePath: string) => `${databasePath}-bell`;
/** In a burst of commits, one ring stands for all those of this many milliseconds. */
const QUIET = 1;
const line = Buffer.alloc(1024);

function lastRing(file: number): Ring {
  const text = line.toString('utf8', 0, readSync(file, line, 0, line.length, 0));
  const end = text.indexOf('\n');
  const [serial, sender = '', lastOther, ...topics] = text.slice(0, end).split(' ');
  return {
    serial: Number(serial) || 0,
    sender,
    lastOther: Number(lastOther) || 0,
    topics: end < 0 ? [EVERYTHING] : topics,
  };
}

/** Wakes the other processes that use a SQLite file. */
export class Bell {
  readonly #file: number;
  readonly #sender: string;
  readonly #owed = new Set<string>();
  #quietUntil = 0;
  #later: NodeJS.Timeout | undefined;

  constructor(databasePath: string, sender: string) {
    this.#file = openSync(bellPath(databasePath), constants.O_RDWR | constants.O_CREAT, 0o600);
    this.#sender = sender;
  }

  ring(topics: readonly string[]): void {
    for (const topic of topics) this.#owed.add(topic);
    if (this.#owed.size === 0) return;
    if (performance.now() >= this.#quietUntil) this.#write();
    else {
      this.#later ??= setTimeout(() => {
        this.#later = undefined;
        this.ring([]);
      }, QUIET);
    }
  }

  close(): void {
    clearTimeout(this.#later);
    if (this.#owed.size > 0) this.#write();
    closeSync(this.#file);
  }

  #write(): void {
    try {
      const { serial, sender, lastOther } = lastRing(this.#file);
      const ring = [serial + 1, this.#sender, sender === this.#sender ? lastOther : serial, ...this.#owed];
      writeSync(this.#file, `${ring.join(' ')}\n`, 0);
    } catch {
      // The commit stands, and polling finds what it stored.
    }
    this.#owed.clear();
    this.#quietUntil = performance.now() + QUIET;
  }
}

/** Passes on the topics of others' rings, and `EVERYTHING` for any that were overwritten before it could look. */
export function watchBell(databasePath: string, own: string, listener: (topic: string) => void): FSWatcher {
  const watcher = watch(bellPath(databasePath), { persistent: false });
  const file = openSync(bellPath(databasePath), 'r');
  let heard = lastRing(file);
  return watcher
    .on('close', () => closeSync(file))
    .on('error', () => closeSync(file))
    .on('change', () => {
      const previous = heard;
      heard = lastRing(file);
      const { serial, sender, lastOther, topics } = heard;
      if (serial === previous.serial && sender === previous.sender) return;
      if (sender !== own) for (const topic of topics) listener(topic);
      if (sender === own ? lastOther > previous.serial : serial !== previous.serial + 1) listener(EVERYTHING);
    });
}
