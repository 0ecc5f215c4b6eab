import net from 'node:net';
import tls from 'node:tls';
import { NoContact, SlotmeshError } from '../base/errors.ts';
import type { Channel, Link, Network } from '../base/world.ts';
import { parseAddress, reasonOf, unreachable } from './address.ts';
import { framed } from './frames.ts';
import { isGrant } from './grant-token.ts';
import {
  greeting,
  handshakeMs,
  identityOf,
  protocolVersion,
  readFirst,
  readGreeting,
  tlsSettings,
} from './handshake.ts';
import { checkSecrets } from './keyring.ts';
import { SocketLink } from './link.ts';
import { lookup } from './names.ts';
import { isProofFor, proofBytes } from './node-key.ts';
import { type Credential, derive, expiredToken, packScopes, parseToken, type Token } from './token.ts';

export type Credentials = { readonly secrets: readonly string[] } | { readonly token: string };

/** How long each of a name's addresses but the last may take to accept: a round trip across the world. */
const attemptMs = 500;
/** Only these errors come from the other machine. */
const turnedAwayCodes = ['ECONNREFUSED', 'ECONNRESET', 'EPIPE'];

/** Dials nodes over TLS. Secrets are read at each dial, and tried in order until one is accepted. */
export function tlsNetwork(credentials: Credentials): Network {
  requirePreSharedKeys();
  // Now rather than at the first dial, so that a bad setting is thrown to whoever gave it.
  keysOf(credentials);
  const context = tls.createSecureContext(tlsSettings);
  return { dial: (address, channel) => new Dial(address, channel, keysOf(credentials), context).start() };
}

/** These runtimes pass over `pskCallback`, and the node's refusal would then read as a wrong secret. */
function requirePreSharedKeys(): void {
  const runtime = process.versions.bun ? 'Bun' : process.versions.deno ? 'Deno' : undefined;
  if (!runtime) return;
  const cause = `${runtime} cannot do TLS with a pre-shared key, which a node's data port needs`;
  const advice = "use connect from 'slotmesh/web' with a node's HTTP port, or run this program on Node";
  throw new SlotmeshError('BAD_SETTING', `${cause}; ${advice}`, 'not-applied');
}

type Key = Credential & Partial<Token>;

function keysOf(credentials: Credentials): Key[] {
  if ('secrets' in credentials) return checkSecrets(credentials.secrets).map((secret) => derive(secret, 'secret'));
  if (isGrant(credentials.token)) {
    const advice = "use connect from 'slotmesh/web', or send it as a bearer token, to a node's HTTP port";
    throw new SlotmeshError('FORBIDDEN', `a grant cannot open the data port; ${advice}`, 'not-applied');
  }
  const token = parseToken(credentials.token);
  if (!token) throw new SlotmeshError('UNAUTHORIZED', 'that is not a whole token; make one with: slotmesh token');
  return [token];
}

/** Takes one link from nothing to an authenticated socket, or to the reason why there is none. */
class Dial {
  readonly #address: string;
  readonly #channel: Channel;
  readonly #untried: Key[];
  readonly #context: tls.SecureContext;
  readonly #link: SocketLink;
  readonly #timer: NodeJS.Timeout;
  /** The attempt in progress. Events of any other socket are stale. */
  #socket: net.Socket | undefined;

  constructor(address: string, channel: Channel, credentials: Key[], context: tls.SecureContext) {
    this.#address = address;
    this.#channel = channel;
    this.#untried = credentials;
    this.#context = context;
    // A node proves that it holds the secret, also to a dialler who has only a token.
    this.#link = new SocketLink('secret');
    this.#link.onAbandon = () => this.#stop();
    this.#timer = setTimeout(() => this.#giveUp(`no answer in ${handshakeMs / 1000} s`), handshakeMs);
  }

  start(): Link {
    try {
      this.#connect();
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      this.#fail(error);
    }
    return this.#link;
  }

  #connect(): void {
    const socket = net.connect({
      ...parseAddress(this.#address),
      noDelay: true,
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: attemptMs,
      lookup,
    });
    this.#attempt(socket, 'it hung up without a greeting; is that a Slotmesh node?');
    socket.write(greeting(this.#channel));
    readGreeting(socket, (answer) => {
      if (!answer) this.#giveUp('what answers there is not a Slotmesh node');
      else if (answer.version === protocolVersion) this.#secure(socket);
      else this.#fail(otherVersion(this.#address, answer.version));
    });
  }

  #secure(plain: net.Socket): void {
    const credential = this.#untried[0]!;
    const socket = tls.connect({
      socket: plain,
      secureContext: this.#context,
      pskCallback: () => ({ psk: credential.key, identity: identityOf(credential, this.#channel) }),
      // Spelled out, or NODE_TLS_REJECT_UNAUTHORIZED=0 would let a certificate stand in for the key.
      rejectUnauthorized: true,
      checkServerIdentity: () => undefined,
    });
    this.#attempt(socket, 'it hung up during the handshake');
    socket.once('secureConnect', () => {
      if (credential.role === 'secret') this.#open(socket);
      else readFirst(socket, proofBytes, (proof) => this.#onProof(socket, credential, proof));
    });
  }

  /** Nothing that the link has queued leaves before this. */
  #onProof(socket: tls.TLSSocket, { nodeHash, scopes }: Key, proof: Buffer): void {
    if (nodeHash !== undefined && !isProofFor(socket, proof, nodeHash)) {
      const cause = 'it is not a node, or the token is altered';
      this.#fail(new SlotmeshError('UNAUTHORIZED', `${this.#address} has the token but not the secret; ${cause}`));
      return;
    }
    if (scopes) socket.write(framed([packScopes(scopes)]) as Buffer);
    this.#open(socket);
  }

  #open(socket: tls.TLSSocket): void {
    clearTimeout(this.#timer);
    this.#socket = undefined;
    this.#link.attach(socket, this.#address);
  }

  #attempt(socket: net.Socket, whyClosed: string): void {
    this.#socket = socket;
    socket.on('close', () => socket === this.#socket && this.#giveUp(whyClosed));
    socket.on('error', (error: NodeJS.ErrnoException) => {
      if (socket !== this.#socket) return;
      // Codes differ between Node versions, but only a refusal is an alert. A node that dies must not look like one.
      if (/ALERT/.test(error.code ?? '')) this.#tryNextKey();
      else if ((socket as tls.TLSSocket).authorizationError) this.#giveUp('it shows a certificate instead of the key');
      else if (turnedAwayCodes.includes(error.code ?? '')) this.#giveUp(reasonOf(error));
      else this.#fail(unreachable(this.#address, reasonOf(error), NoContact));
    });
  }

  #tryNextKey(): void {
    const { role, untilMs = Infinity } = this.#untried.shift()!;
    this.#socket?.destroy();
    if (this.#untried.length > 0) this.#connect();
    else if (untilMs <= Date.now()) this.#fail(expiredToken(untilMs));
    else this.#fail(new SlotmeshError('UNAUTHORIZED', `${this.#address} refused the ${role}; ${advice[role]}`));
  }

  #giveUp(reason: string): void {
    this.#fail(unreachable(this.#address, reason));
  }

  #fail(cause: SlotmeshError): void {
    this.#stop();
    this.#link.fail(cause);
  }

  #stop(): void {
    clearTimeout(this.#timer);
    this.#socket?.destroy();
    this.#socket = undefined;
  }
}

const advice = {
  secret: "set SLOTMESH_SECRET or SLOTMESH_SECRET_FILE to the cluster's own",
  token: 'it is revoked, expired, older than a restore, of another cluster, or not allowed this kind of link',
} as const;

function otherVersion(address: string, version: number): SlotmeshError {
  return new SlotmeshError(
    'REFUSED',
    `${address} speaks protocol version ${version} and this end speaks ${protocolVersion}; upgrade the older one`,
  );
}
