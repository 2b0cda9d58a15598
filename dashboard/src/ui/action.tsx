import type { LucideIcon } from 'lucide-react';
import { type ComponentProps, type ReactNode, useEffect, useId, useRef } from 'react';
import { refresh } from '../api/queries';
import { useView } from '../shell/view';
import { ignoreSecondClick, useAttemptOnce } from './attempt-once';
import { onSubmit, type Values } from './forms';
import { useDialog, useToast } from './overlays';

/** A button for what only an admin key may do. */
export function AdminButton({ className = '', ...button }: ComponentProps<'button'>) {
  const allowed = useView().caller.scopes.includes('admin');
  return (
    <button
      type="button"
      className={`button ${className}`}
      {...button}
      {...(!allowed && { disabled: true, title: 'This needs a key with the admin scope.' })}
    />
  );
}

interface ActionProps {
  label: string;
  Icon?: LucideIcon;
  className?: string;
  question: string;
  /** It cannot be undone. */
  destructive?: boolean;
  /** Makes the change from the dialog's fields, and says what came of it. */
  perform(values: Values): Promise<string>;
  /** What will happen, and any fields. */
  children: ReactNode;
  ref?: ComponentProps<'button'>['ref'];
}

/** A button that asks before it changes anything. */
export function Action({ Icon, className, ref, ...confirmation }: ActionProps) {
  const showDialog = useDialog();
  return (
    <AdminButton
      ref={ref}
      className={className}
      onClick={({ detail }) => detail < 2 && showDialog(<Confirmation {...confirmation} />)}
    >
      {Icon && <Icon />}
      {confirmation.label}
    </AdminButton>
  );
}

function Confirmation({ label, question, destructive, perform, children }: ActionProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const showDialog = useDialog();
  const toast = useToast();
  const close = () => dialog.current?.close();
  const attempt = useAttemptOnce({
    mutationFn: perform,
    onSuccess(outcome) {
      close();
      toast(outcome);
    },
    onError(error) {
      if (!dialog.current) toast(error.message);
    },
    onSettled: () => void refresh(),
  });
  useEffect(() => dialog.current?.showModal(), []);

  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={() => showDialog(undefined)}>
      <form className="stack" onSubmit={onSubmit(attempt.start)}>
        <h2 id={heading}>{question}</h2>
        {children}
        {attempt.error && (
          <p className="notice bad" role="alert">
            {attempt.error.message}
          </p>
        )}
        <div className="actions">
          <button type="button" className="button" onClick={close}>
            Back
          </button>
          <button
            type="submit"
            className={`button ${destructive ? 'danger' : 'primary'}`}
            disabled={attempt.isPending}
            onClick={ignoreSecondClick}
          >
            {label}
          </button>
        </div>
      </form>
    </dialog>
  );
}
