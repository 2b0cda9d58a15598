import { closeSync, constants, type FSWatcher, openSync, readSync, watch, writeSync } from 'node:fs';
import { EVERYTHING } from '../store.js';

// The first line of this file beside the database is the last ring: who rang, a serial number and the topics.
const bellPath = (databasePath: string) => `${databasePath}-bell`;
const MAX_RING_BYTES = 1024;

/** Wakes the other processes that use a SQLite file. */
export class Bell {
  readonly #file: number;
  readonly #sender: string;
  readonly #owed = new Set<string>();
  #rings = 0;
  #quiet: NodeJS.Timeout | undefined;

  constructor(databasePath: string, sender: string) {
    this.#file = openSync(bellPath(databasePath), constants.O_RDWR | constants.O_CREAT, 0o600);
    this.#sender = sender;
  }

  /** In a burst of commits, one ring stands for all those of a millisecond. */
  ring(topics: readonly string[]): void {
    for (const topic of topics) this.#owed.add(topic);
    if (this.#quiet || this.#owed.size === 0) return;
    this.#write();
    this.#quiet = setTimeout(() => {
      this.#quiet = undefined;
      this.ring([]);
    }, 1);
  }

  close(): void {
    clearTimeout(this.#quiet);
    if (this.#owed.size > 0) this.#write();
    closeSync(this.#file);
  }

  #write(): void {
    const ring = [this.#sender, ++this.#rings, ...this.#owed].join(' ');
    this.#owed.clear();
    try {
      writeSync(this.#file, `${ring}\n`, 0);
    } catch {
      // The commit stands, and polling finds what it stored.
    }
  }
}

/** Passes on the topics of others' rings. One ring can overwrite another, so `EVERYTHING` always follows. */
export function watchBell(databasePath: string, own: string, listener: (topic: string) => void): FSWatcher {
  const watcher = watch(bellPath(databasePath), { persistent: false });
  const file = openSync(bellPath(databasePath), 'r');
  const buffer = Buffer.alloc(MAX_RING_BYTES);
  let last = '';
  return watcher
    .on('close', () => closeSync(file))
    .on('error', () => closeSync(file))
    .on('change', () => {
      const [ring = ''] = buffer.toString('utf8', 0, readSync(file, buffer, { position: 0 })).split('\n', 1);
      const [sender, , ...topics] = ring.split(' ');
      if (sender !== own && ring !== last) for (const topic of topics) listener(topic);
      last = ring;
      listener(EVERYTHING);
    });
}
