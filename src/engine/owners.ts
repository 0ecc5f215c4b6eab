import { SlotmeshError } from '../base/errors.ts';
import { type Clock, sleep } from '../base/world.ts';
import type { SlotCalls, StateName } from '../wire/calls.ts';
import type { Connection } from '../wire/connection.ts';

const retryFirstMs = 5;
const retryMaxMs = 200;
/** Say nothing of the call itself, only of the way to the slot. */
const passingCodes = ['REFUSED', 'UNREACHABLE', 'NOT_READY', 'CLOSED', 'BAD_FRAME', 'OVERLOADED'];

/** An engine's connections for calls to the nodes that own slots, its own too. */
export class Owners {
  /** By slot: where it is served, or `''`. */
  addresses: readonly string[] = [];

  readonly #clock: Clock;
  readonly #connect: (address: string) => Connection<unknown>;
  readonly #connections = new Map<string, Connection<unknown>>();

  constructor(clock: Clock, connect: (address: string) => Connection<unknown>) {
    this.#clock = clock;
    this.#connect = connect;
  }

  /** Fails the calls that wait at a node which owns nothing any more. */
  route(addresses: readonly string[]): void {
    this.addresses = addresses;
    for (const [address, connection] of this.#connections) if (!addresses.includes(address)) connection.close();
  }

  to<Remote>(address: string): Connection<Remote> {
    let connection = this.#connections.get(address);
    if (!connection) {
      connection = this.#connect(address);
      connection.onClose(() => this.#connections.delete(address));
      this.#connections.set(address, connection);
    }
    return connection as Connection<Remote>;
  }

  /** A key's committed state. It follows the slot through moves and failovers, for as long as it `isWanted`. */
  async peek(name: StateName, isWanted: () => boolean): Promise<unknown> {
    for (let delayMs = retryFirstMs; isWanted(); delayMs = Math.min(2 * delayMs, retryMaxMs)) {
      const address = this.addresses[name.slot];
      try {
        if (address) return await this.to<SlotCalls>(address).call('peek', name);
      } catch (error) {
        if (!(error instanceof SlotmeshError && passingCodes.includes(error.code))) throw error;
      }
      await sleep(this.#clock, delayMs);
    }
    // Nobody is left to hear of it, and a rejection could go unhandled.
    return new Promise(() => {});
  }
}
