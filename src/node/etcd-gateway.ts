// Requests to etcd's JSON gateway. `fetch` cannot be given a certificate, so these use `node:http`.
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import type { EtcdCall } from '../agreement/etcd-register.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { lookup } from '../wire/names.ts';
import type { EtcdConfig } from './etcd-options.ts';
import { EtcdSession } from './etcd-session.ts';

/** A keep-alive is a stream, so its answer comes wrapped. */
interface Reply {
  readonly header?: unknown;
  readonly token?: string;
  readonly result?: Reply;
  readonly message?: string;
  readonly error?: { readonly message?: string };
}

/** Covers a busy etcd's check of a password. */
const logInMs = 2500;

/** etcd's own words seldom name what to change. These are matched against `URL (cause)`. */
const adviceByCause: readonly [cause: RegExp, advice: string][] = [
  [
    /database space exceeded/,
    'etcd is past its quota and takes no writes: run etcdctl compact, defrag and alarm disarm, and set --auto-compaction-retention',
  ],
  [/HTTP 404/, "etcd's JSON gateway is off, as in 3.4 under --config-file: add enable-grpc-gateway: true to that file"],
  [
    /^https:.*\((connection closed|connection error|.*transport)/,
    "etcd's gateway connects to etcd with the server's certificate, which so needs clientAuth among its extended key usages",
  ],
  [
    /CommonName of client/,
    "with auth enabled, etcd's gateway takes only a client certificate that has no CN, with --etcd-user",
  ],
  [/user name is empty/, 'etcd has auth enabled: give --etcd-user and its password'],
  [/authentication failed/, 'check --etcd-user and its password'],
  [/permission denied/, 'give the user a role with readwrite on the keys that start with --etcd-prefix and a slash'],
];

/** Stays with the endpoint that answered last, and tries each of the others before it fails. */
export function etcdGateway({ endpoints, tls, user }: Omit<EtcdConfig, 'prefix'>): EtcdCall {
  const sockets = { keepAlive: true, autoSelectFamily: true, lookup };
  const agents = { plain: new http.Agent(sockets), secure: new https.Agent({ ...sockets, ...tls }) };
  const sessions = endpoints.map(
    (endpoint) =>
      user &&
      new EtcdSession(user, (who) => post(`${endpoint}/v3/auth/authenticate`, who, AbortSignal.timeout(logInMs))),
  );
  let preferred = 0;

  async function post(url: string, body: object, signal: AbortSignal, token?: string): Promise<Reply> {
    const [{ request }, agent] = url.startsWith('https:') ? [https, agents.secure] : [http, agents.plain];
    // A member that is cut off from its leader then says so at once, instead of waiting.
    const headers = {
      'content-type': 'application/json',
      'grpc-metadata-hasleader': 'true',
      ...(token && { authorization: token }),
    };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      request(url, { method: 'POST', headers, agent, signal }, resolve).on('error', reject).end(JSON.stringify(body));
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
        const send = (token?: string): Promise<Reply> => post(`${endpoints[at]}/v3/${path}`, request, signal, token);
        const reply = await (sessions[at]?.send(send, signal) ?? send());
        preferred = at;
        return reply as Answer;
      } catch (error) {
        // A name with several addresses fails with a code and no message.
        const cause = signal.aborted ? 'no answer' : messageOf(error) || (error as NodeJS.ErrnoException).code;
        causes.push(`${endpoints[at]} (${cause?.trim()})`);
      }
    }
    const advice = adviceByCause.filter(([cause]) => causes.some((text) => cause.test(text))).map(([, text]) => text);
    throw new SlotmeshError('UNREACHABLE', [`etcd at ${causes.sort().join(' or ')}`, ...advice].join('; '));
  };
}
