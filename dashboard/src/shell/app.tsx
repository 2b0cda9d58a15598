import { useSession, useStatus } from '../api/queries';
import type { Caller } from '../api/types';
import { Overlays } from '../ui/overlays';
import { Failure } from '../ui/states';
import { Shell } from './shell';
import { Gate, SignIn } from './sign-in';
import { ViewContext } from './view';
import './shell.css';

export function App() {
  const session = useSession();
  const caller = session.data;
  if (caller === undefined) return <Gate>{session.error && <Failure query={session} />}</Gate>;
  if (caller === null) return <SignIn />;
  if (!caller.scopes.includes('read')) {
    return <SignIn notice={`The key “${caller.name}” cannot read. Use one with the read or admin scope.`} />;
  }
  return <SignedIn caller={caller} />;
}

function SignedIn({ caller }: { caller: Caller }) {
  const status = useStatus();
  if (!status.data) return <Gate>{status.error && <Failure query={status} />}</Gate>;
  return (
    <ViewContext value={{ caller, status: status.data }}>
      <Overlays>
        <Shell outage={status.error?.message} />
      </Overlays>
    </ViewContext>
  );
}
