import type { Context } from 'hono';
import type { z } from 'zod';
import { fields } from '../basics/validate.js';
import type { Gatun } from '../engine/types.js';
import { type Access, type Caller, requireScope } from './access.js';
import type { Customer } from './customers/customer.js';
import type { Resource } from './only.js';
import type { Scope } from './options.js';
import { flag } from './schemas.js';
import type { Waits } from './waits.js';

/** What every route of one app shares. */
export interface Services {
  gatun: Gatun;
  access: Access;
  waits: Waits;
}

type ParamNames<Path> = Path extends `${string}{${infer Name}}${infer Rest}`
  ? Name | ParamNames<Rest>
  : never;

export interface Input<Path = string, Query = unknown, Body = unknown> {
  c: Context;
  params: Record<ParamNames<Path>, string>;
  query: Query;
  body: Body;
}

type Call<Path, Query, Body> = Input<Path, Query, Body> & Services & { caller: Caller };
type CustomerCall<Path, Query, Body> = Input<Path, Query, Body> & { customer: Customer };

/** One operation. The router and the OpenAPI document are both made from it, so they cannot disagree. */
export interface Route<Path extends string = string, Query = unknown, Body = unknown, Reply = unknown> {
  id: string;
  method: 'get' | 'post' | 'put' | 'patch' | 'delete';
  path: Path;
  /** Of a list, one is enough. `any` takes every key of the config, and `none` needs no key. */
  scope: Scope | readonly Scope[] | 'any' | 'none';
  /**
   * What a key with `only` must have, all of it, to make this request. Without this, such a key is refused. A list
   * may touch nothing, and must then leave out of its reply what the caller does not reach.
   */
  touches?(call: Call<Path, Query, Body>): readonly Resource[] | Promise<readonly Resource[]>;
  summary: string;
  query?: z.ZodObject & z.ZodType<Query>;
  /** The query parameters that may be given several times, and are read as lists. */
  repeatable?: readonly string[];
  body?: z.ZodType<Body>;
  /** On hot paths, `body` only describes: the engine checks every field, and names the one at fault. */
  checkedByEngine?: boolean;
  /** The most values that the body may hold, where that is fewer than usual. */
  maxValues?: number;
  /** The handler keeps the body while it waits, perhaps for minutes. */
  holdsBody?: boolean;
  /** The media types of a body that the handler streams for itself. */
  streams?: readonly string[];
  /** The handler passes what it stores through `withHeaderKey`. */
  readsIdempotencyKey?: boolean;
  /** With no `reply`, the answer is 204. */
  reply?: z.ZodType<Reply>;
  /** Set when the reply is text of this media type rather than JSON. */
  replyType?: string;
  /** The work is stored, and happens later: 202. */
  accepts?: boolean;
  /** The reply may hold values that a workflow made, which need not be JSON. */
  holdsRunValues?: boolean;
  /** Takes the payloads out of the reply, unless an admin or their owner asks for them with `?payload=true`. */
  conceal?(reply: NoInfer<Reply>): NoInfer<Reply>;
  handle(call: Call<Path, Query, Body>): NoInfer<Reply> | Promise<NoInfer<Reply>>;
  /** Answers a customer's key, in place of `scope`, `touches` and `handle`. Without this, such a key is refused. */
  forCustomer?(call: CustomerCall<Path, Query, Body>): Promise<NoInfer<Reply>>;
}

export function route<const Path extends string, Query, Body, Reply = void>(
  definition: Route<Path, Query, Body, Reply>,
): Route {
  const { conceal, query = fields({}), handle, forCustomer } = definition;
  if (!conceal) return definition;
  type Asked = Query & { payload?: boolean };
  const concealing = async <Given extends { query: Asked }>(
    call: Given,
    answer: (call: Given) => Reply | Promise<Reply>,
  ) => {
    const { payload, ...rest } = call.query;
    const reply = await answer({ ...call, query: rest });
    return payload ? reply : conceal(reply);
  };
  return {
    ...definition,
    query: query.extend({
      payload: flag.describe("Include the payloads, which needs the admin scope or their owner's key."),
    }),
    handle(call: Call<Path, Asked, Body>) {
      if (call.query.payload) requireScope(call.caller, 'admin');
      return concealing(call, handle);
    },
    forCustomer: forCustomer && ((call: CustomerCall<Path, Asked, Body>) => concealing(call, forCustomer)),
  };
}

export function successStatus({ reply, accepts }: Route): 200 | 202 | 204 {
  if (!reply) return 204;
  return accepts ? 202 : 200;
}
