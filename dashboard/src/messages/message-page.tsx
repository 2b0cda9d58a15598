import { RotateCcw, X } from 'lucide-react';
import { change, useRead } from '../api/queries';
import type { MessageView, Replayed } from '../api/types';
import { path } from '../api/url';
import { describeScope, isByPerson } from '../holds/scope';
import { WaitCard } from '../holds/wait-card';
import { links } from '../shell/location';
import { Action } from '../ui/action';
import { Attempts } from '../ui/attempts';
import { Badge, Facts, IdLink, LaneTag, PageHeader, Panel } from '../ui/parts';
import { Payloads } from '../ui/payloads';
import { Loaded } from '../ui/states';
import { Time } from '../ui/time';
import { CAUSES } from '../ui/vocabulary';
import { MessageState } from './message-state';

export function MessagePage({ id }: { id: string }) {
  const url = path`v1/messages/${id}`;
  const query = useRead<MessageView>(url, undefined, { live: true });
  const state = query.data?.state;
  return (
    <>
      <PageHeader
        back={{ href: links.messages(), title: 'Messages' }}
        title={
          <>
            <span className="code">{id}</span> {query.data && <MessageState {...query.data} />}
          </>
        }
      >
        {state === 'failed' && <Replay url={url} />}
        {state === 'waiting' && <Cancel url={url} />}
      </PageHeader>
      <Loaded query={query}>
        {(message) => (
          <>
            <Explanation {...message} />
            {message.fellBackFrom?.map(({ provider, cause }, step) => (
              <p key={String(step)} className="notice plain">
                <strong>It fell back from {provider}.</strong> {cause && CAUSES[cause]}
              </p>
            ))}
            <Details {...message} />
            <History {...message} />
            <Payloads
              title="Payload and result"
              url={url}
              fields={{ payload: 'Payload', result: 'Result' }}
            />
          </>
        )}
      </Loaded>
    </>
  );
}

function Replay({ url }: { url: string }) {
  async function replay() {
    const { replayed, suppressed } = await change<Replayed>(`${url}/replay`);
    if (suppressed) return 'Not replayed: its address is suppressed. Restore it first.';
    return replayed > 0 ? 'Queued again.' : 'Not replayed: it is past its deadline, or no longer failed.';
  }
  return (
    <Action
      label="Replay"
      Icon={RotateCcw}
      className="primary"
      question="Replay this message?"
      perform={replay}
    >
      <p>It is queued again under the same id, and keeps its attempts and its deadline.</p>
    </Action>
  );
}

function Cancel({ url }: { url: string }) {
  async function cancel() {
    const { cancelled } = await change<{ cancelled: number }>(`${url}/cancel`);
    return cancelled > 0 ? 'Cancelled.' : 'Not cancelled: it was no longer waiting.';
  }
  return (
    <Action label="Cancel message" Icon={X} question="Cancel this message?" destructive perform={cancel}>
      <p>It will never be sent. This cannot be undone.</p>
    </Action>
  );
}

/** Why it waits, or why it was not sent. */
function Explanation({ provider, to, waitingFor, cause, detail, undelivered, expiredUnder }: MessageView) {
  if (waitingFor) return <WaitCard provider={provider} waitingFor={waitingFor} />;
  if (undelivered) {
    return (
      <p className="notice bad">
        <strong>The provider accepted it, and a receipt says that it did not arrive.</strong>
      </p>
    );
  }
  if (expiredUnder) {
    return (
      <p className="notice warn">
        <strong>
          It expired while {describeScope(expiredUnder.scope)} was{' '}
          {isByPerson(expiredUnder) ? 'paused' : 'held'}.
        </strong>{' '}
        {detail} {expiredUnder.reason}
      </p>
    );
  }
  if (!cause && !detail) return null;
  const isSkipped = cause === 'gone' || cause === 'suspect' || cause === 'suppressed';
  return (
    <p className={`notice ${cause ? 'bad' : 'plain'}`}>
      {cause && <strong>{CAUSES[cause]}</strong>} {detail}{' '}
      {isSkipped && <a href={links.suppressions({ provider, to })}>See the suppression</a>}
    </p>
  );
}

function Details(message: MessageView) {
  const { provider, to, lane, group, cost, publicationId, subscription, runId } = message;
  const { createdAt, dueAt, expiresAt, finishedAt } = message;
  return (
    <Facts
      facts={{
        Provider: <a href={links.provider(provider)}>{provider}</a>,
        To: to && <a href={links.address(to)}>{to}</a>,
        Lane: <LaneTag lane={lane} />,
        Group: group && <a href={links.group(provider, group)}>{group}</a>,
        Cost: cost !== 1 && `${cost} slots`,
        Publication: publicationId && <IdLink id={publicationId} />,
        Endpoint: subscription && <IdLink id={subscription} />,
        Run: runId && <IdLink id={runId} />,
        Accepted: <Time at={createdAt} exact />,
        Due: dueAt !== createdAt && <Time at={dueAt} exact />,
        Deadline: expiresAt && <Time at={expiresAt} exact />,
        Finished: finishedAt && <Time at={finishedAt} exact />,
      }}
    />
  );
}

function History({ attempts, receipts = [] }: MessageView) {
  return (
    <Panel title="Attempts">
      {attempts.length === 0 ? (
        <p className="card hint">No call has been made.</p>
      ) : (
        <ol className="card events">
          <Attempts attempts={attempts} />
          {receipts.map(({ status, code, verdict, receivedAt }) => (
            <li key={receivedAt + status}>
              <Badge tone={verdict ? (verdict === 'delivered' ? 'good' : 'bad') : 'plain'}>receipt</Badge>
              <p>
                {code && <code>{code}</code>} {status}
              </p>
              <span className="hint">
                <Time at={receivedAt} />
              </span>
            </li>
          ))}
        </ol>
      )}
    </Panel>
  );
}
