import type { IncomingMessage } from 'node:http';
import { parse as parseCookies, serialize as serializeCookie } from 'hono/utils/cookie';
import { SlotmeshError } from '../base/errors.ts';
import type { Cancel } from '../base/world.ts';
import type { Keyring } from '../wire/keyring.ts';
import { makePass, passLifeMs, readPass } from '../wire/pass.ts';
import type { Exchange } from './exchange.ts';

/** Only genuine tokens are remembered, so a stranger cannot fill the table. */
const rememberedMax = 1024;

/** Decides whom the gateway lets in: the bearer of a token, or the dashboard with its cookie. */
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
    const { incoming } = exchange;
    const { authorization } = incoming.headers;
    if (authorization !== undefined) return this.#checkBearer(authorization);
    const cookie = parseCookies(incoming.headers.cookie ?? '')[cookieName(incoming)];
    if (cookie === undefined) {
      return unauthorized('send the header "Authorization: Bearer TOKEN"; slotmesh token makes a token');
    }
    if (!readPass(this.#keys, 'cookie', cookie, Date.now())) {
      return unauthorized('this session has ended; slotmesh dashboard prints a new link');
    }
    if (incoming.method !== 'GET' && incoming.method !== 'HEAD') {
      return new SlotmeshError('FORBIDDEN', "the dashboard's cookie can only read; send events with a token");
    }
    if (isFromElsewhere(incoming) && !(exchange.path === '/' && isNavigation(incoming))) {
      return new SlotmeshError('FORBIDDEN', "the dashboard's cookie is good for the dashboard's own page only");
    }
    return undefined;
  }

  /** The `Set-Cookie` header that a link's pass is worth. The cookie falls with the token that made the link. */
  cookieFor({ incoming }: Exchange, pass: string): string {
    const token = readPass(this.#keys, 'link', pass, Date.now());
    if (!token)
      throw unauthorized('this link has expired, or is of another cluster; slotmesh dashboard prints a new one');
    return serializeCookie(cookieName(incoming), makePass(token, 'cookie', Date.now()), {
      path: '/',
      httpOnly: true,
      sameSite: 'Strict',
      secure: 'encrypted' in incoming.socket || incoming.headers['x-forwarded-proto'] === 'https',
      maxAge: passLifeMs.cookie / 1000,
    });
  }

  #checkBearer(header: string): SlotmeshError | undefined {
    if (this.#accepted.has(header)) return undefined;
    const token = /^Bearer +(\S+)$/i.exec(header)?.[1];
    if (token === undefined) return unauthorized('the Authorization header must read "Bearer TOKEN"');
    if (this.#keys.verifyToken(token) === undefined) {
      return unauthorized("the token is revoked, incomplete or not this cluster's; slotmesh token makes a new one");
    }
    if (this.#accepted.size >= rememberedMax) this.#accepted.clear();
    this.#accepted.add(header);
    return undefined;
  }
}

const unauthorized = (message: string): SlotmeshError => new SlotmeshError('UNAUTHORIZED', message);

/** Browsers keep one jar for all ports of a host, where two clusters would overwrite each other's cookie. */
function cookieName({ socket }: IncomingMessage): string {
  return `slotmesh-${socket.localPort}`;
}

/** `SameSite` takes another port of this host for the same site, so the origin is checked here. */
function isFromElsewhere({ headers }: IncomingMessage): boolean {
  const site = headers['sec-fetch-site'];
  if (site !== undefined && site !== 'same-origin' && site !== 'none') return true;
  return headers.origin !== undefined && headers.origin.replace(/^https?:\/\//, '') !== headers.host;
}

/** Any page may link to the dashboard. It learns nothing by that. */
function isNavigation({ headers }: IncomingMessage): boolean {
  return headers['sec-fetch-dest'] === 'document';
}
