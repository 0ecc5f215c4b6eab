import { SlotmeshError } from '../base/errors.ts';
import type { Cancel } from '../base/world.ts';
import type { Keyring } from '../wire/keyring.ts';
import { type Holder, makePass, readPass } from '../wire/pass.ts';
import type { Exchange } from './exchange.ts';

/** Only genuine tokens are remembered, so a stranger cannot fill the table. */
const rememberedMax = 1024;

/** Not `Authorization`, which a proxy in front of the dashboard may want for a login of its own. */
const passHeader = 'slotmesh-pass';

/** What the dashboard shows. No stream is among them, since one would outlast its session. */
const sessionPaths = /^\/(?:status$|state\/|dashboard\/)/;

/** The only paths at which a session changes anything. */
export const adminPath = '/dashboard/admin';

/**
 * Decides whom the gateway lets in: the bearer of a token, or the dashboard with its session's pass. A browser sends
 * neither by itself, so another origin's page has nothing to borrow.
 */
export class Access {
  readonly #keys: Keyring;
  /** `Authorization` headers that are good under the present keys. Spares a call the cost of deriving one. */
  readonly #accepted = new Set<string>();
  readonly close: Cancel;

  constructor(keys: Keyring) {
    this.#keys = keys;
    this.close = keys.watch(() => this.#accepted.clear());
  }

  /** Why the caller may not make this request, if it may not. */
  refusal(exchange: Exchange): SlotmeshError | undefined {
    const { authorization, [passHeader]: pass } = exchange.incoming.headers;
    if (pass !== undefined) return this.#checkSession(exchange);
    if (authorization !== undefined) return this.#checkBearer(authorization);
    return unauthorized('send the header "Authorization: Bearer TOKEN"; slotmesh token makes a token');
  }

  /** The session's pass that a link's pass is worth. It falls with the token that made the link. */
  sessionFor({ incoming }: Exchange): string {
    const holder = readPass(this.#keys, 'link', String(incoming.headers[passHeader]), Date.now());
    if (!holder) throw unauthorized('this link has expired, is revoked, or is of another cluster');
    return makePass(holder, 'session', Date.now());
  }

  /** The holder of the caller's session, if it has one. */
  holderOf({ incoming }: Exchange): Holder | undefined {
    return readPass(this.#keys, 'session', String(incoming.headers[passHeader]), Date.now());
  }

  #checkSession(exchange: Exchange): SlotmeshError | undefined {
    const [{ method }, { path }] = [exchange.incoming, exchange];
    if (!this.holderOf(exchange)) return unauthorized('this session has expired, is revoked, or is of another cluster');
    if ((method === 'GET' || method === 'HEAD') && sessionPaths.test(path)) return undefined;
    // Those routes ask for an administrator themselves, since a token gets this far too.
    if (path.startsWith(`${adminPath}/`)) return undefined;
    return new SlotmeshError('FORBIDDEN', 'a dashboard session can only read what the page shows; use a token');
  }

  #checkBearer(header: string): SlotmeshError | undefined {
    if (this.#accepted.has(header)) return undefined;
    const token = /^Bearer +(\S+)$/i.exec(header)?.[1];
    if (token === undefined) return unauthorized('the Authorization header must read "Bearer TOKEN"');
    if (this.#keys.verifyToken(token) === undefined) {
      const causes = "revoked, older than a restore, incomplete or not this cluster's";
      return unauthorized(`the token is ${causes}; slotmesh token makes a new one`);
    }
    if (this.#accepted.size >= rememberedMax) this.#accepted.clear();
    this.#accepted.add(header);
    return undefined;
  }
}

const unauthorized = (message: string): SlotmeshError => new SlotmeshError('UNAUTHORIZED', message);
