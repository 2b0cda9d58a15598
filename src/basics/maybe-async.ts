export type MaybeAsync<Value> = Value | Promise<Value>;

/** Goes on at once with what a user's function returned, unless that must be awaited. Query builders only have `then`. */
export function whenReady<Next>(returned: unknown, next: (value: unknown) => Next): MaybeAsync<Next> {
  return typeof (returned as PromiseLike<unknown> | undefined)?.then === 'function'
    ? Promise.resolve(returned).then(next)
    : next(returned);
}
