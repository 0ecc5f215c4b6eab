import type { Socket } from 'node:net';
import tls from 'node:tls';
import { SlotmeshError } from '../base/errors.ts';
import type { Cancel, Channel, Link, Scopes } from '../base/world.ts';
import { formatAddress } from './address.ts';
import { greeting, tlsSettings } from './handshake.ts';
import type { Keyring } from './keyring.ts';
import { SocketLink } from './link.ts';
import { Lobby } from './lobby.ts';
import { expiredToken, readLabel, unpackScopes } from './token.ts';

/** Turns the connections of one channel into links, if their diallers hold a key, and for as long as it is good. */
export class Gate {
  readonly #channel: Channel;
  readonly #keys: Keyring;
  readonly #onLink: (link: Link) => void;
  readonly #server: tls.Server;
  readonly #unwatch: Cancel;
  readonly #lobby = new Lobby();
  /** Connections in their handshake, by their two ends: nothing else ties a TLS socket to the one beneath it. */
  readonly #arrivals = new Map<string, Socket>();
  readonly #claims = new WeakMap<tls.TLSSocket, string>();
  /** Each live link, with the identity that it proved. */
  readonly #links = new Map<SocketLink, string>();

  constructor(channel: Channel, keys: Keyring, onLink: (link: Link) => void) {
    this.#channel = channel;
    this.#keys = keys;
    this.#onLink = onLink;
    this.#unwatch = keys.watch(() => this.#review());
    const pskCallback = (socket: tls.TLSSocket, identity: string): Buffer | null => {
      this.#claims.set(socket, identity);
      return keys.credentialFor(identity, channel)?.key ?? null;
    };
    this.#server = tls.createServer({ ...tlsSettings, pskCallback }, (socket) => this.#open(socket));
  }

  /** Takes a connection whose greeting has been read, and not yet answered. */
  admit(socket: Socket): void {
    const ends = endsOf(socket);
    this.#lobby.enter(socket);
    this.#arrivals.set(ends, socket);
    socket.on('close', () => this.#arrivals.get(ends) === socket && this.#arrivals.delete(ends));
    socket.setNoDelay(true).write(greeting(this.#channel));
    this.#server.emit('connection', socket);
  }

  close(): void {
    this.#unwatch();
    this.#lobby.close();
    for (const link of this.#links.keys()) link.close();
  }

  #open(socket: tls.TLSSocket): void {
    const arrival = this.#arrivals.get(endsOf(socket));
    const identity = this.#claims.get(socket) ?? '';
    // Asked again, because the key may have been withdrawn during the handshake.
    const credential = this.#keys.credentialFor(identity, this.#channel);
    if (!arrival || !credential) {
      socket.destroy();
      return;
    }
    const { role, label, secret } = credential;
    const { id: tokenId, untilMs, scopesHash } = readLabel(label) ?? {};
    const link = new SocketLink(role);
    this.#links.set(link, identity);
    socket.on('close', () => this.#links.delete(link));
    if (role === 'token') socket.write(this.#keys.nodeKey(secret).proofFor(socket));
    link.attach(socket, formatAddress({ host: socket.remoteAddress ?? '', port: socket.remotePort ?? 0 }));
    if (untilMs !== undefined)
      socket.on(
        'close',
        this.#keys.atExpiry(untilMs, () => link.fail(expiredToken(untilMs))),
      );
    const pass = (scopes?: Scopes): void => {
      this.#lobby.leave(arrival);
      link.bearer = { secret, tokenId, untilMs, scopes };
      this.#onLink(link);
    };
    if (scopesHash === undefined) pass();
    else {
      // They are too long for a key's identity, so they come as the first frame.
      link.onFrame = (frame) => {
        const scopes = unpackScopes(frame, scopesHash);
        if (!scopes) throw new SlotmeshError('UNAUTHORIZED', "the token's scopes are altered");
        link.onFrame = () => {};
        pass(scopes);
      };
    }
  }

  #review(): void {
    for (const [link, identity] of this.#links) {
      if (this.#keys.credentialFor(identity, this.#channel)) continue;
      link.fail(new SlotmeshError('UNAUTHORIZED', `the ${link.role} that opened this link is no longer accepted`));
    }
  }
}

function endsOf(socket: Socket): string {
  return `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;
}
