import { VERSION } from './version.js';

/**
 * Replaces a class with the first of its name that this process loaded, so that `instanceof` holds between copies of
 * Gatun: the ES modules beside the CommonJS build, or a framework's bundles before and after a hot reload.
 */
export function oncePerProcess(name: string) {
  return <Class>(own: Class): Class => {
    const loaded = globalThis as unknown as Record<symbol, Class>;
    const key = Symbol.for(`gatun ${VERSION} ${name}`);
    // A minifier renames classes, and an error is named after its class.
    loaded[key] ??= Object.defineProperty(own, 'name', { value: name });
    return loaded[key];
  };
}
