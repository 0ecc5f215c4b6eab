import { keepSession, sessionPass } from './session.ts';

/** Longer than the node waits for the cluster, so that its own account of a failure arrives first. */
const patienceMs = 10_000;

export type Query = Readonly<Record<string, string | undefined>>;

/** The node's own answer. Any other error means that there was none, so a change may or may not have been made. */
export class Refusal extends Error {
  readonly code: string;
  readonly outcome: string;

  constructor({ code, message, outcome }: Pick<Refusal, 'code' | 'message' | 'outcome'>) {
    super(message);
    this.code = code;
    this.outcome = outcome;
  }
}

export function isUnauthorized(error: unknown): error is Refusal {
  return error instanceof Refusal && error.code === 'UNAUTHORIZED';
}

export function encodeQuery(query: Query): string {
  return String(new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined) as string[][]));
}

/** The JSON at a path of the node that served this page, or `undefined` if there is nothing new. */
export function fetchJson<Value>(path: string, signal: AbortSignal): Promise<Value | undefined> {
  return call(path, sessionPass(), { signal });
}

/** Asks for a change, as only an administrator may. */
export async function repair<Value>(action: string, fields: Query): Promise<Value> {
  return (await call<Value>(`dashboard/admin/${action}`, sessionPass(), {
    method: 'POST',
    body: encodeQuery(fields),
  }))!;
}

/** Trades a link's pass for a session. One that is refused leaves the present session as it is. */
export async function logIn(linkPass: string): Promise<void> {
  keepSession((await call<{ pass: string }>('login', linkPass, { method: 'POST' }))!.pass);
}

async function call<Value>(path: string, pass: string | undefined, init: RequestInit): Promise<Value | undefined> {
  const headers: HeadersInit = pass === undefined ? {} : { 'slotmesh-pass': pass };
  const signal = AbortSignal.any([AbortSignal.timeout(patienceMs), ...(init.signal ? [init.signal] : [])]);
  const silence = (): never => {
    throw new Error(`the node that serves this page ${signal.aborted ? 'does not answer' : 'cannot be reached'}`);
  };
  const response = await fetch(path, { ...init, headers, signal }).catch(silence);
  if (response.status === 204) return undefined;
  const isJson = response.headers.get('content-type') === 'application/json';
  const body = isJson ? await response.json().catch(silence) : undefined;
  if (isJson && response.ok) return body;
  throw body?.outcome ? new Refusal(body) : new Error(`a proxy answered ${response.status} in place of the node`);
}
