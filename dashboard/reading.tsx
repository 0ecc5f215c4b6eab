// The one way in which the page reads: `useReading` knows how far a value can be trusted, and `Shown` says so.
import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { fetchJson, isUnauthorized } from './api.ts';
import { time } from './format.ts';

/** Twice the second for which `status` waits for silent nodes. */
const lateMinMs = 2000;

/** Loading while it has neither a value nor an error. */
export interface Reading<Value> {
  /** The last that arrived for this subject. It stays through errors, but not once the session has ended. */
  readonly value?: Value | undefined;
  /** Why the last read failed. */
  readonly error?: Error | undefined;
  /** When the value arrived, if the next is late or has failed. */
  readonly staleSinceMs?: number | undefined;
}

const everything = new EventTarget();

/** Has every reading start over now. */
export function readAgain(): void {
  everything.dispatchEvent(new Event('again'));
}

// A hidden tab reads nothing, so all that it shows on its return is old.
document.addEventListener('visibilitychange', () => document.hidden || readAgain());

/**
 * Reads `periodMs` after each answer, while the page is visible and its session lasts. `read` gives `undefined` if
 * `last` still holds. What was read for one `subject` is never given for another, and without one nothing is read.
 */
export function useReading<Value>(
  subject: string | undefined,
  periodMs: number,
  read: (signal: AbortSignal, last: Value | undefined) => Promise<Value | undefined>,
): Reading<Value> {
  const [held, setHeld] = useState<Reading<Value> & { subject?: string }>({});
  const latest = useRef(read);
  latest.current = read;
  useEffect(() => {
    if (subject === undefined) return setHeld({});
    const lateMs = Math.max(lateMinMs, periodMs);
    let value: Value | undefined;
    let error: Error | undefined;
    let arrivedMs: number | undefined;
    let timer: number | undefined;
    let current: AbortController | undefined;
    const show = (staleSinceMs: number | undefined): void =>
      setHeld((last) => {
        const isSame = last.value === value && last.error === error && last.staleSinceMs === staleSinceMs;
        return isSame && last.subject === subject ? last : { subject, value, error, staleSinceMs };
      });
    const stop = (): void => {
      current?.abort();
      clearTimeout(timer);
    };
    const poll = async (last?: Value): Promise<void> => {
      stop();
      current = new AbortController();
      const { signal } = current;
      timer = window.setTimeout(() => show(arrivedMs), lateMs);
      const [result] = await Promise.allSettled([latest.current(signal, last)]);
      if (signal.aborted) return;
      clearTimeout(timer);
      if (result.status === 'rejected') error = result.reason;
      else [value, error, arrivedMs] = [result.value ?? value, undefined, Date.now()];
      if (isUnauthorized(error)) value = undefined;
      show(error && arrivedMs);
      if (isUnauthorized(error)) return;
      timer = window.setTimeout(() => document.hidden || poll(error ? undefined : value), periodMs);
    };
    const again = (): void => {
      if (arrivedMs !== undefined && Date.now() - arrivedMs > periodMs + lateMs) show(arrivedMs);
      void poll();
    };
    void poll();
    everything.addEventListener('again', again);
    return () => {
      stop();
      everything.removeEventListener('again', again);
    };
  }, [subject]);
  return held.subject === subject ? held : {};
}

export function useJson<Value>(path: string | undefined, periodMs: number): Reading<Value> {
  return useReading<Value>(path, periodMs, (signal) => fetchJson(path!, signal));
}

/** Why a reading is not to be trusted, if it is not. */
export function doubtOf({ error, staleSinceMs }: Reading<unknown>): string | undefined {
  if (staleSinceMs === undefined) return error?.message;
  return `As of ${time(staleSinceMs)}: ${error?.message ?? 'a newer answer is late'}`;
}

interface ShownProps<Value> {
  readonly reading: Reading<Value>;
  children(value: Value): ComponentChildren;
}

export function Shown<Value>({ reading, children }: ShownProps<Value>): VNode {
  const [{ value, error }, doubt] = [reading, doubtOf(reading)];
  return (
    <>
      {doubt && (
        <p role="status" class={`notes ${error ? 'bad' : 'warn'}`}>
          {doubt}
        </p>
      )}
      {value === undefined && !error && <p class="empty">Reading…</p>}
      {value !== undefined && <div class={doubt ? 'shown stale' : 'shown'}>{children(value)}</div>}
    </>
  );
}
