import {
  closeSync,
  type FSWatcher,
  fstatSync,
  openSync,
  readSync,
  realpathSync,
  truncateSync,
  watch,
  writeSync,
} from 'node:fs';
import { EVERYTHING } from '../store.js';

// A ring is a line appended to a file beside the database: its sender, the sender's serial, and its topics.
// The system places each append after the last, so rings at the same instant need no lock.

/** Like SQLite's own journal, it lies beside the real file, whatever link a process opened. */
const bellPath = (databasePath: string) => `${realpathSync(databasePath)}-bell`;
/** In a burst of commits, one ring stands for all those of this many milliseconds. */
const QUIET = 1;
/** A sender looks at the file before one ring in `LOOK_EVERY`, and empties it if it has this many bytes. */
const FULL = 32 * 1024;
const LOOK_EVERY = 16;
const buffer = Buffer.alloc(2 * FULL);

/** Wakes the other processes that use a SQLite file. */
export class Bell {
  readonly #path: string;
  readonly #file: number;
  readonly #sender: string;
  readonly #owed = new Set<string>();
  #serial = 0;
  #quietUntil = 0;
  #later: NodeJS.Timeout | undefined;

  constructor(databasePath: string, sender: string) {
    this.#path = bellPath(databasePath);
    this.#file = openSync(this.#path, 'a', 0o600);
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
      // By path, since Windows does not truncate through a handle that appends.
      if (this.#serial % LOOK_EVERY === 0 && fstatSync(this.#file).size >= FULL) truncateSync(this.#path);
      writeSync(this.#file, `${[this.#sender, ++this.#serial, ...this.#owed].join(' ')}\n`);
    } catch {
      // The commit stands, and polling finds what it stored.
    }
    this.#owed.clear();
    this.#quietUntil = performance.now() + QUIET;
  }
}

/** Follows the file. No two rings are alike, so while the last one read is in its place, none after it is gone. */
class RingReader {
  readonly #file: number;
  #last: string | undefined;
  #lastAt = 0;

  constructor(file: number) {
    this.#file = file;
  }

  /** The rings since the last call, and whether there may have been more. */
  next(): { rings: string[]; missed: boolean } {
    const [last, lastAt] = [this.#last, this.#lastAt];
    const rings = this.#readFrom(lastAt);
    if (last !== undefined && rings[0] === last)
      return { rings: rings.slice(1), missed: this.#last === undefined };
    return { rings: lastAt === 0 ? rings : this.#readFrom(0), missed: true };
  }

  #readFrom(position: number): string[] {
    const length = readSync(this.#file, buffer, 0, buffer.length, position);
    const rings = buffer.toString('utf8', 0, length).split('\n');
    // What follows the last line break is still being written.
    const unfinished = rings.pop();
    this.#last = length < buffer.length ? rings.at(-1) : undefined;
    this.#lastAt = this.#last ? position + length - Buffer.byteLength(`${this.#last}\n${unfinished}`) : 0;
    return rings;
  }
}

/** Passes on the topics of others' rings, and `EVERYTHING` if the file was emptied since it last looked. */
export function watchBell(databasePath: string, own: string, listener: (topic: string) => void): FSWatcher {
  const watcher = watch(bellPath(databasePath), { persistent: false });
  const file = openSync(bellPath(databasePath), 'r');
  const reader = new RingReader(file);
  reader.next();
  return watcher
    .on('close', () => closeSync(file))
    .on('error', () => closeSync(file))
    .on('change', () => {
      const { rings, missed } = reader.next();
      const heard = new Set<string>();
      for (const ring of rings) {
        const [sender, , ...topics] = ring.split(' ');
        if (sender !== own) for (const topic of topics) heard.add(topic);
      }
      if (missed) heard.add(EVERYTHING);
      for (const topic of heard) listener(topic);
    });
}
