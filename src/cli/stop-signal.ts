import { once } from 'node:events';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

// A terminal and `npm run` each pass one Ctrl-C on, so it arrives twice.
const ECHO = 500;

/** Aborts at the first SIGINT or SIGTERM. A later one ends the process at once, as it would by default. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  const stop = () => {
    controller.abort();
    setTimeout(() => {
      for (const signal of SIGNALS) process.off(signal, stop);
    }, ECHO).unref();
  };
  for (const signal of SIGNALS) process.on(signal, stop);
  return controller.signal;
}

/** Keeps the process alive until the signal aborts. */
export async function untilAborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return;
  const keepAlive = setInterval(() => {}, 2 ** 30);
  await once(signal, 'abort');
  clearInterval(keepAlive);
}
