import type { Delivery, Reply } from '../adapters/adapter.js';
import type { ResolvedProvider } from '../adapters/resolve.js';
import { messageOf } from '../basics/errors.js';
import { toJson } from '../basics/json.js';
import type { MaybeAsync } from '../basics/maybe-async.js';
import { whenReady } from '../basics/maybe-async.js';
import type { Extra } from '../core/index.js';
import { MAX_DIGEST_BYTES } from '../core/index.js';
import { keyed } from '../runtime/address-keys.js';
import { costFor, groupFor } from '../runtime/message-checks.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Call, CallDelivery, payloadOf, type Skip } from './call.js';
import type { LateRenders, Rendered } from './late-renders.js';
import { encodeReply } from './replies.js';

/** Makes one recipient's payload, or returns nothing to leave it as it is. It may throw or reject. */
export type Personalise = (delivery: Delivery) => MaybeAsync<Rendered> | undefined;

export interface Tools {
  runtime: Runtime;
  provider: ResolvedProvider;
  personalise: Personalise;
  lateRenders: LateRenders;
  onError(error: unknown, call: Call): void;
}

export type Ready = CallDelivery | Skip;

/** The message goes back to its queue as it was. */
export const GIVE_BACK: Skip = {};

/** What the adapter is to get, or why it gets nothing. It does the checks that no sender could. */
export function prepareDelivery(call: Call, extra: Extra, tools: Tools): MaybeAsync<Ready> {
  const { batch, position } = call.leased;
  const { span, contents } = batch;
  const ending = contents.skips[position];
  if (ending) return { ending };
  const given = new CallDelivery(call, extra, payloadOf(call.leased));
  const kept = tools.lateRenders.take(given);
  if (!given.publication && !extra.unchecked && !span.digest) return given;

  const refuse = (error: unknown, doing = span.digest ? 'digest' : 'render'): Skip => {
    tools.onError(error, call);
    const reply: Reply = { verdict: 'rejected', detail: `${doing}: ${messageOf(error)}` };
    const { detail } = encodeReply(reply, call, tools.runtime) as Reply;
    return { ending: { state: 'failed', cause: 'rejected', detail } };
  };
  const check = (own: Rendered | undefined): Ready => {
    const delivery = own ? new CallDelivery(call, extra, own.payloadJson) : given;
    if (!extra.unchecked) return own && own.cost > span.cost ? { amended: { cost: own.cost } } : delivery;
    try {
      return checkStep(delivery, call, tools.provider);
    } catch (error) {
      return refuse(error, 'fallback');
    }
  };
  try {
    const own = kept ?? render(given, call, extra, tools);
    return own instanceof Promise ? own.then(check, refuse) : check(own);
  } catch (error) {
    return refuse(error);
  }
}

function render(given: Delivery, { leased }: Call, extra: Extra, tools: Tools): ReturnType<Personalise> {
  if (leased.batch.span.digest) return summarise(given, extra, tools);
  return given.publication && !extra.dryRun ? tools.personalise(given) : undefined;
}

/** For a message that a default step has brought to this provider. */
function checkStep(delivery: CallDelivery, { leased }: Call, provider: ResolvedProvider): Ready {
  const { span, contents } = leased.batch;
  const cost = costFor(provider, delivery);
  const grp = groupFor(provider, delivery.to, span.grp || undefined);
  const key = keyed(provider, delivery.to).address;
  const fits =
    cost <= span.cost && grp === span.grp && key === (contents.addresses[leased.position] ?? undefined);
  return fits ? delivery : { amended: { cost, grp, key } };
}

/** A digest that has fallen back to a provider with no `digest` goes as its first provider would have sent it. */
function summarise(
  delivery: Delivery,
  { earlier }: Extra,
  { runtime, provider }: Tools,
): ReturnType<Personalise> {
  const { to, group, category, options } = delivery;
  const digest = provider.digest ?? runtime.known(earlier?.[0]?.provider)?.digest;
  if (!digest) throw new Error(`${provider.name} has none in this worker's config.`);
  return whenReady(digest(delivery.payload as unknown[], { to, group, category }), (payload) => ({
    // The member that closes a digest comes on top of the others, each of whose characters may be three bytes.
    payloadJson: toJson(payload, 'payload', 3 * MAX_DIGEST_BYTES + runtime.maxPayloadBytes),
    cost: costFor(provider, { to, payload, options }),
  }));
}
