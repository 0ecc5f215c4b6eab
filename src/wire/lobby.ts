import type { Socket } from 'node:net';
import { handshakeMs } from './handshake.ts';

/** Room for every member of a large cluster to dial at once, and a bound on what strangers can make a node hold. */
export const lobbySocketsMax = 1024;

/** Holds the sockets that have proved nothing yet, bounded in time and in number. */
export class Lobby {
  readonly #timers = new Map<Socket, NodeJS.Timeout>();

  enter(socket: Socket): void {
    // The oldest goes, not the newest: else idle connections could keep everybody out.
    if (this.#timers.size >= lobbySocketsMax) this.#expel(this.#timers.keys().next().value!);
    const timer = setTimeout(() => this.#expel(socket), handshakeMs);
    this.#timers.set(socket, timer);
    socket.on('error', () => {}).on('close', () => this.leave(socket));
  }

  leave(socket: Socket): void {
    clearTimeout(this.#timers.get(socket));
    this.#timers.delete(socket);
  }

  close(): void {
    for (const socket of this.#timers.keys()) this.#expel(socket);
  }

  #expel(socket: Socket): void {
    this.leave(socket);
    socket.destroy();
  }
}
