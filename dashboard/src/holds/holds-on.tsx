import type { HoldScope } from '../api/types';
import { ProblemCard } from '../overview/problem-card';
import { holdProblem } from '../overview/problems';
import { useView } from '../shell/view';

/** The holds in force whose scope names this topic, publication or the like. */
export function HoldsOn({ field, value }: { field: keyof HoldScope; value: string }) {
  const holds = useView().status.holds.filter(({ scope }) => scope[field] === value);
  return holds.map((hold) => <ProblemCard key={hold.id} problem={holdProblem(hold)} />);
}
