import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { signIn } from '../api/queries';
import { ignoreSecondClick } from '../ui/attempt-once';
import { Field, onSubmit } from '../ui/forms';
import logo from './logo.svg';

export function Brand() {
  return (
    <a className="brand" href="#/">
      <img src={logo} alt="" width={26} height={26} />
      Gatun
    </a>
  );
}

/** The frame for whatever comes before the dashboard can be shown. */
export function Gate({ children }: { children: ReactNode }) {
  return (
    <main className="gate">
      <Brand />
      {children}
    </main>
  );
}

export function SignIn({ notice }: { notice?: string }) {
  // With no cache time, the key leaves memory together with the form.
  const attempt = useMutation({ mutationFn: signIn, gcTime: 0 });
  const problem = attempt.error?.message ?? notice;
  return (
    <Gate>
      <form className="card stack" onSubmit={onSubmit(({ key = '' }) => attempt.mutate(key))}>
        <h1>Sign in</h1>
        <Field label="API key">
          <input
            name="key"
            type="password"
            autoComplete="current-password"
            pattern="\s*[!-~]+\s*"
            title="A key has only ASCII letters, digits and punctuation, and no spaces."
            required
            // biome-ignore lint/a11y/noAutofocus: it is the only thing to do on this page
            autoFocus
          />
        </Field>
        {problem && (
          <p className="notice bad" role="alert">
            {problem}
          </p>
        )}
        <button
          type="submit"
          className="button primary"
          disabled={attempt.isPending}
          onClick={ignoreSecondClick}
        >
          Sign in
        </button>
        <p className="hint">
          Use <code>GATUN_API_KEY</code>, or a key from <code>server.keys</code> in your config. The browser
          keeps a session, never the key.
        </p>
      </form>
    </Gate>
  );
}
