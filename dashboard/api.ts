import { useEffect, useState } from 'preact/hooks';
import { keepSession, sessionPass } from './session.ts';

/** Longer than the second for which `status` waits for silent nodes. */
const patienceMs = 10_000;

export class Refusal extends Error {
  readonly code: string;

  constructor({ code, message }: { code: string; message: string }) {
    super(message);
    this.code = code;
  }
}

export function isUnauthorized(error: unknown): error is Refusal {
  return error instanceof Refusal && error.code === 'UNAUTHORIZED';
}

/** The JSON at a path of the node that served this page, or `undefined` if there is nothing new. */
export function fetchJson<Value>(path: string): Promise<Value | undefined> {
  return call('GET', path, sessionPass());
}

/** Trades a link's pass for a session. One that is refused leaves the present session as it is. */
export async function logIn(linkPass: string): Promise<void> {
  keepSession((await call<{ pass: string }>('POST', 'login', linkPass))!.pass);
}

async function call<Value>(method: string, path: string, pass: string | undefined): Promise<Value | undefined> {
  const headers: HeadersInit = pass === undefined ? {} : { 'slotmesh-pass': pass };
  const response = await fetch(path, { method, headers, signal: AbortSignal.timeout(patienceMs) });
  if (!response.ok) throw new Refusal(await response.json());
  return response.status === 204 ? undefined : response.json();
}

export interface Polled<Value> {
  /** The last that arrived. It stays through errors, but not once the session has ended. */
  readonly value?: Value | undefined;
  readonly error?: Error | undefined;
}

/** Reads again `periodMs` after each answer while the page is visible and its session lasts, and afresh when `subject` changes. */
export function usePolling<Value>(
  periodMs: number,
  read: (last: Value | undefined) => Promise<Value | undefined>,
  subject?: unknown,
): Polled<Value> {
  const [polled, setPolled] = useState<Polled<Value>>({});
  useEffect(() => {
    let isCurrent = true;
    let value: Value | undefined;
    const poll = async (): Promise<void> => {
      let error: Error | undefined;
      try {
        if (!document.hidden || value === undefined) value = (await read(value)) ?? value;
      } catch (thrown) {
        error = thrown as Error;
        if (isUnauthorized(error)) value = undefined;
      }
      if (!isCurrent) return;
      setPolled((last) => (last.value === value && last.error === error ? last : { value, error }));
      if (!isUnauthorized(error)) setTimeout(() => isCurrent && poll(), periodMs);
    };
    void poll();
    return () => {
      isCurrent = false;
    };
  }, [subject]);
  return polled;
}
