import { SlotmeshError } from '../base/errors.ts';
import { Reader } from '../base/reader.ts';
import { Got, manyStatesMax, type StateName } from '../wire/calls.ts';
import type { Resolve } from './calls.ts';
import type { WaitOptions } from './deadline.ts';
import type { Peers } from './peers.ts';

interface Waiting {
  readonly name: StateName;
  readonly resolve: Resolve;
}

/** Reads of single keys. Those of one turn of the event loop that share an owner make one call. */
export class Gets {
  readonly #peers: Peers;
  #waiting: Waiting[] = [];

  constructor(peers: Peers) {
    this.#peers = peers;
  }

  get(name: StateName, options: WaitOptions | undefined): Promise<unknown> {
    // With a time or a signal of its own, it cannot share a call.
    if (options) return this.#peers.askOwner('get', name, options);
    return new Promise((resolve) => {
      if (this.#waiting.push({ name, resolve }) === 1) this.#peers.world.clock.soon(this.#flush);
    });
  }

  readonly #flush = (): void => {
    const byAddress = new Map<string, Waiting[]>();
    for (const waiting of this.#waiting.splice(0)) {
      const address = this.#peers.addressBySlot[waiting.name.slot] ?? '';
      const together = byAddress.get(address);
      if (together) together.push(waiting);
      else byAddress.set(address, [waiting]);
    }
    for (const [address, all] of byAddress) {
      if (address === '' || all.length === 1) for (const waiting of all) this.#askAlone(waiting);
      else while (all.length > 0) void this.#askTogether(address, all.splice(0, manyStatesMax));
    }
  };

  /** One try. Whatever it leaves unanswered is asked alone, which follows moves and names the cause of a failure. */
  async #askTogether(address: string, all: readonly Waiting[]): Promise<void> {
    const peers = this.#peers;
    const names = all.map(({ name }) => name);
    const hasMoved = (): boolean => names.some(({ slot }) => peers.addressBySlot[slot] !== address);
    let answered = 0;
    try {
      const states = await peers.within(undefined, (deadline) =>
        deadline.race(peers.until(hasMoved, peers.to(address).call('getMany', { names }))),
      );
      for (const reader = new Reader(states); !reader.done && answered < all.length; answered++) {
        const got = reader.u8();
        if (got === Got.askAlone) this.#askAlone(all[answered]!);
        else all[answered]!.resolve(got === Got.state ? reader.value() : undefined);
      }
    } catch (error) {
      if (error instanceof SlotmeshError && error.code === 'TIMEOUT') {
        for (const { resolve } of all) resolve(Promise.reject(error));
        return;
      }
    }
    for (const waiting of all.slice(answered)) this.#askAlone(waiting);
  }

  #askAlone({ name, resolve }: Waiting): void {
    resolve(this.#peers.askOwner('get', name, undefined));
  }
}
