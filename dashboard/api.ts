import { useEffect, useState } from 'preact/hooks';

/** Longer than the second for which `status` waits for silent nodes. */
const patienceMs = 10_000;

export class Refusal extends Error {
  readonly code: string;

  constructor({ code, message }: { code: string; message: string }) {
    super(message);
    this.code = code;
  }
}

/** The JSON at a path of the node that served this page, or `undefined` if there is nothing new. */
export async function fetchJson<Value>(path: string): Promise<Value | undefined> {
  const response = await fetch(path, { signal: AbortSignal.timeout(patienceMs) });
  if (!response.ok) throw new Refusal(await response.json());
  return response.status === 204 ? undefined : response.json();
}

export interface Polled<Value> {
  /** The last that arrived. It stays through errors. */
  readonly value?: Value | undefined;
  readonly error?: Error | undefined;
}

/** Reads again `periodMs` after each answer while the page is visible, and afresh when `subject` changes. */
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
      }
      if (!isCurrent) return;
      setPolled((last) => (last.value === value && last.error === error ? last : { value, error }));
      setTimeout(() => isCurrent && poll(), periodMs);
    };
    void poll();
    return () => {
      isCurrent = false;
    };
  }, [subject]);
  return polled;
}
