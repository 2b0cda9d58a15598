import { createContext, type ReactNode, useContext, useEffect, useState } from 'react';
import { enterDialog, leaveDialog } from '../shell/history';

const TOAST_TIME = 8000;

const DialogContext = createContext<(dialog: ReactNode) => void>(() => {});
const ToastContext = createContext<(text: string) => void>(() => {});

export const useDialog = () => useContext(DialogContext);
export const useToast = () => useContext(ToastContext);

/** Dialogs and toasts live above the pages, so they outlast the row that opened them. */
export function Overlays({ children }: { children: ReactNode }) {
  const [dialog, setDialog] = useState<ReactNode>();
  const [toast, setToast] = useState('');

  useEffect(() => {
    if (!toast) return;
    const timer = setTimeout(() => setToast(''), TOAST_TIME);
    return () => clearTimeout(timer);
  }, [toast]);

  useEffect(() => {
    const close = () => setDialog(undefined);
    addEventListener('popstate', close);
    return () => removeEventListener('popstate', close);
  }, []);

  /** A dialog goes when its entry in the history does. */
  function showDialog(next: ReactNode) {
    if (!next) return leaveDialog();
    enterDialog();
    setDialog(next);
  }

  return (
    <DialogContext value={showDialog}>
      <ToastContext value={setToast}>
        {children}
        {dialog}
        <div className="toast" role="status">
          {toast}
        </div>
      </ToastContext>
    </DialogContext>
  );
}
