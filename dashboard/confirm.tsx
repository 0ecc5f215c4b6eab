import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Refusal } from './api.ts';
import { readAgain } from './reading.tsx';

/** A change, fixed as it was when its button was pressed: the page goes on reading behind the question. */
export interface Change {
  readonly question: string;
  readonly details: ComponentChildren;
  /** On the button that makes it. */
  readonly verb: string;
  /** Resolves with a sentence that says what was done. `fields` are those within `details`. */
  make(fields: FormData): Promise<string>;
}

const Ask = createContext<((change: Change) => void) | undefined>(undefined);

/** Only an administrator sees it. */
export function ChangeButton({ label, change }: { label: string; change: Change }): VNode | null {
  const ask = useContext(Ask);
  if (!ask) return null;
  return (
    <button type="button" class="small" onClick={() => ask(change)}>
      {label}
    </button>
  );
}

/** Asks before each change that a button within it stands for. */
export function Changes({ isAdmin, children }: { isAdmin: boolean; children: ComponentChildren }): VNode {
  const [change, setChange] = useState<Change>();
  // A dialog tells of its closing a moment later, when the next may have been asked for.
  const forget = (): void => setChange((asked) => (asked === change ? undefined : asked));
  return (
    <Ask.Provider value={isAdmin ? setChange : undefined}>
      {children}
      {change && <Confirmation key={change} change={change} onClose={forget} />}
    </Ask.Provider>
  );
}

function Confirmation({ change, onClose }: { change: Change; onClose(): void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const closer = useRef<HTMLButtonElement>(null);
  const [{ isBusy, done, failure }, setProgress] = useState<{ isBusy?: true; done?: string; failure?: string }>({});
  useLayoutEffect(() => {
    const opener = document.activeElement!;
    const card = opener.closest<HTMLElement>('.card');
    dialog.current!.showModal();
    // Never the button that makes the change, which a second Enter would press.
    (dialog.current!.querySelector('textarea') ?? closer.current!).focus();
    // The browser gives the focus back to the opener, but the change may have removed that.
    return () => opener.isConnected || card?.focus({ preventScroll: true });
  }, []);
  const make = async (form: HTMLFormElement): Promise<void> => {
    setProgress({ isBusy: true });
    closer.current!.focus();
    try {
      setProgress({ done: await change.make(new FormData(form)) });
    } catch (error) {
      const isUntouched = error instanceof Refusal && error.outcome === 'not-applied';
      const outcome = isUntouched ? 'Nothing was changed' : 'It may or may not have been done';
      setProgress({ failure: `${outcome}: ${(error as Error).message}` });
    }
    readAgain();
  };
  return (
    <dialog
      ref={dialog}
      aria-labelledby="question"
      onClose={onClose}
      onCancel={(event) => isBusy && event.preventDefault()}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void make(event.currentTarget);
        }}
      >
        <h2 id="question">{change.question}</h2>
        {!done && change.details}
        <output class={failure ? 'bad' : 'good'}>{isBusy ? 'Working…' : (done ?? failure)}</output>
        <footer>
          <button type="button" ref={closer} aria-disabled={isBusy} onClick={() => isBusy || dialog.current!.close()}>
            {done ? 'Close' : 'Go back'}
          </button>
          {!done && (
            <button type="submit" class="danger" disabled={isBusy}>
              {change.verb}
            </button>
          )}
        </footer>
      </form>
    </dialog>
  );
}
