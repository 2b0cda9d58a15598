/**
 * Failures often come back faster than successes, so a run of them proves nothing while earlier calls are still
 * out. The run must go on, by `excess`, far enough that it would be telling even if those all succeeded.
 */
export function outweighsOvertaken(excess: number, overtaken: number): boolean {
  return excess >= 3 * overtaken;
}
