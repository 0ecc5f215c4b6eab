import type { AnyEvent } from '../app/event.ts';
import type { Client } from '../client/client.ts';
import type { CallOptions } from '../client/posting.ts';
import { sessionsOf } from '../client/sessions.ts';
import { checkSubject } from '../wire/grant-request.ts';

/** Sends as a page does whose grant allows everything. */
export type SubjectClient = Pick<Client, 'send' | 'request'>;

export function asSubject(client: Client, given: string | number): SubjectClient {
  const subject = checkSubject(given);
  const call = (kind: 'send' | 'request', { name }: AnyEvent, payload: unknown, options: CallOptions = {}) => {
    const grant = { subject, untilMs: Number.POSITIVE_INFINITY, send: [{ name }], read: [], subscribe: [] };
    return client[sessionsOf].call(kind, grant, name, payload, options);
  };
  return {
    send: async (event, payload, options) => void (await call('send', event, payload, options)),
    request: (event, payload, options) => call('request', event, payload, options) as Promise<never>,
  };
}
