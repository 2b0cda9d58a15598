/**
 * A name that is checked against the config where it is written out. One that is known only at run time, such as a
 * stored queue's, has the type `string` or a pattern, and passes.
 */
export type Known<Given extends string, Declared extends string> = Declared | IfOpen<Given, Given>;

/** `Then` if the name is no literal. Only a record of literal keys has properties that must be there. */
export type IfOpen<Name extends string, Then> =
  Record<never, never> extends Record<Name, true> ? Then : never;

/** Checks the `provider` of a filter. */
export interface OfProvider<Given extends string, Declared extends string> {
  provider?: Known<Given, Declared>;
}

/** Checks the `workflow` of a filter. */
export interface OfWorkflow<Given extends string, Declared extends string> {
  workflow?: Known<Given, Declared>;
}
