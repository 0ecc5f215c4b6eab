// Requests to etcd's JSON gateway. `fetch` cannot be given a certificate, so these use `node:http`.
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import type { EtcdCall } from '../agreement/etcd-register.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import type { EtcdConfig } from './etcd-options.ts';

/** A keep-alive is a stream, so its answer comes wrapped. */
interface Reply {
  readonly header?: unknown;
  readonly result?: Reply;
  readonly message?: string;
  readonly error?: { readonly message?: string };
}

/** Stays with the endpoint that answered last, and tries each of the others before it fails. */
export function etcdGateway({ endpoints, tls }: Omit<EtcdConfig, 'prefix'>): EtcdCall {
  const agents = { plain: new http.Agent({ keepAlive: true }), secure: new https.Agent({ keepAlive: true, ...tls }) };
  let preferred = 0;

  async function post(url: string, body: string, signal: AbortSignal): Promise<Reply> {
    const [{ request }, agent] = url.startsWith('https:') ? [https, agents.secure] : [http, agents.plain];
    // A member that is cut off from its leader then says so at once, instead of waiting.
    const headers = { 'content-type': 'application/json', 'grpc-metadata-hasleader': 'true' };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      request(url, { method: 'POST', headers, agent, signal }, resolve).on('error', reject).end(body);
    });
    const answer = await text(response);
    const reply: Reply = response.headers['content-type']?.includes('json') ? JSON.parse(answer) : {};
    if ((reply.result ?? reply).header) return reply.result ?? reply;
    throw new Error(
      reply.message ?? reply.error?.message ?? `HTTP ${response.statusCode} ${answer.trim().slice(0, 100)}`,
    );
  }

  return async <Answer>(path: string, request: object, timeoutMs: number): Promise<Answer> => {
    const causes: string[] = [];
    const first = preferred;
    for (let step = 0; step < endpoints.length; step++) {
      const at = (first + step) % endpoints.length;
      const signal = AbortSignal.timeout(timeoutMs);
      try {
        const reply = await post(`${endpoints[at]}/v3/${path}`, JSON.stringify(request), signal);
        preferred = at;
        return reply as Answer;
      } catch (error) {
        // A name with several addresses fails with a code and no message.
        const cause = signal.aborted ? 'no answer' : messageOf(error) || (error as NodeJS.ErrnoException).code;
        causes.push(`${endpoints[at]} (${cause?.trim()})`);
      }
    }
    throw new SlotmeshError('UNREACHABLE', `etcd at ${causes.sort().join(' or ')}`);
  };
}
