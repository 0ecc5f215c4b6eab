import { SlotmeshError } from '../base/errors.ts';
import type { Cancel } from '../base/world.ts';
import { isGrant, type SignedGrant } from '../wire/grant-token.ts';
import type { Keyring } from '../wire/keyring.ts';
import { type Holder, makePass, readPass } from '../wire/pass.ts';
import type { Terms } from '../wire/token.ts';
import type { Exchange } from './exchange.ts';

/** Only genuine tokens are remembered, so a stranger cannot fill the table. */
const rememberedMax = 1024;

/** Not `Authorization`, which a proxy in front of the dashboard may want for a login of its own. */
const passHeader = 'slotmesh-pass';

/** What the dashboard shows. No stream is among them, since one would outlast its session. */
const sessionPaths = /^\/(?:status$|state\/|dashboard\/)/;

/** The only paths at which a session changes anything. */
export const adminPath = '/dashboard/admin';

/** The bearer of a token, the bearer of a grant, or the dashboard with its session's pass. */
export interface Caller extends Terms {
  readonly grant?: SignedGrant;
}

const session: Caller = {};

/** Decides whom the gateway lets in. A browser sends no credential by itself, so another origin's page has none to borrow. */
export class Access {
  readonly #keys: Keyring;
  /** By `Authorization` header: those that were good under the present keys. Spares a call the cost of checking one. */
  readonly #accepted = new Map<string, Caller>();
  readonly close: Cancel;

  constructor(keys: Keyring) {
    this.#keys = keys;
    this.close = keys.watch(() => this.#accepted.clear());
  }

  /** Throws if the caller is not let in. Only a grant that is new here takes a promise. */
  admit(exchange: Exchange): Caller | Promise<Caller> {
    const { authorization, [passHeader]: pass } = exchange.incoming.headers;
    if (pass !== undefined) return this.#admitSession(exchange);
    if (authorization !== undefined) return this.#admitBearer(authorization);
    throw unauthorized('send the header "Authorization: Bearer TOKEN"; slotmesh token makes a token');
  }

  /** Why a caller that was let in would not be now. */
  refusalOf(exchange: Exchange, { grant }: Caller): SlotmeshError | undefined {
    if (grant) return this.#keys.refusalOf(grant, this.#keys.clock.wall());
    try {
      void this.admit(exchange);
      return undefined;
    } catch (error) {
      if (error instanceof SlotmeshError) return error;
      throw error;
    }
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

  #admitSession(exchange: Exchange): Caller {
    const [{ method }, { path }] = [exchange.incoming, exchange];
    if (!this.holderOf(exchange)) throw unauthorized('this session has expired, is revoked, or is of another cluster');
    if ((method === 'GET' || method === 'HEAD') && sessionPaths.test(path)) return session;
    // Those routes ask for an administrator themselves, since a token gets this far too.
    if (path.startsWith(`${adminPath}/`)) return session;
    throw new SlotmeshError('FORBIDDEN', 'a dashboard session can only read what the page shows; use a token');
  }

  #admitBearer(header: string): Caller | Promise<Caller> {
    const keys = this.#keys;
    const known = this.#accepted.get(header);
    if (known && !keys.hasExpired(known)) return known;
    const token = /^Bearer +(\S+)$/i.exec(header)?.[1];
    if (token === undefined) throw unauthorized('the Authorization header must read "Bearer TOKEN"');
    if (!isGrant(token)) return this.#remember(header, keys.verifyToken(token));
    return keys.verifyGrant(token, keys.clock.wall()).then((grant) => {
      // The keys may have changed meanwhile.
      const refusal = keys.refusalOf(grant, keys.clock.wall());
      if (refusal) throw refusal;
      return this.#remember(header, { grant, untilMs: grant.untilMs });
    });
  }

  #remember(header: string, caller: Caller): Caller {
    if (this.#accepted.size >= rememberedMax) this.#accepted.clear();
    this.#accepted.set(header, caller);
    return caller;
  }
}

const unauthorized = (message: string): SlotmeshError => new SlotmeshError('UNAUTHORIZED', message);
