import { SlotmeshError } from '../base/errors.ts';
import { type Cancel, type Clock, every } from '../base/world.ts';
import type { ArgsOf, Connection, Methods, ResultOf } from '../wire/connection.ts';
import type { DirectoryCalls } from './messages.ts';
import { answerMs } from './periods.ts';

export type DirectoryConnection = Connection<DirectoryCalls>;

/** A connection is closed after a whole such period without an answer, be it unused or dead. Outlasts a lease. */
const sweepMs = 7000;

export interface Dialling {
  dial(address: string): DirectoryConnection;
  /** A connection that somebody else keeps open, if there is one to this address. */
  standing?: ((address: string) => DirectoryConnection | undefined) | undefined;
}

/** The connections that one member has opened, one for each address. */
export class Connections {
  readonly #clock: Clock;
  readonly #dialling: Dialling;
  readonly #methods: Methods;
  readonly #open = new Map<string, { connection: DirectoryConnection; isInUse: boolean; isAwaited: boolean }>();
  readonly #stopSweeping: Cancel;
  #isClosed = false;

  /** `methods` are what the other ends may call. */
  constructor(clock: Clock, dialling: Dialling, methods: Methods) {
    this.#clock = clock;
    this.#dialling = dialling;
    this.#methods = methods;
    this.#stopSweeping = every(clock, sweepMs, () => this.#sweep());
  }

  to(address: string): DirectoryConnection {
    if (this.#isClosed) throw new SlotmeshError('CLOSED', 'the member has closed');
    const known = this.#open.get(address);
    if (known) return known.connection;
    const standing = this.#dialling.standing?.(address);
    const connection = standing ?? this.#dialling.dial(address);
    connection.methods = this.#methods;
    if (standing) return standing;
    this.#open.set(address, { connection, isInUse: true, isAwaited: false });
    connection.onClose(() => this.#open.delete(address));
    return connection;
  }

  async call<Name extends keyof DirectoryCalls>(
    address: string,
    method: Name,
    args: ArgsOf<DirectoryCalls[Name]>,
    waitMs: number = answerMs,
  ): Promise<ResultOf<DirectoryCalls[Name]>> {
    const connection = this.to(address);
    const use = this.#open.get(address);
    // The first call after an answer starts a period of its own, so that a sweep does not cut it short.
    if (use && !use.isAwaited) use.isInUse = use.isAwaited = true;
    const result = await within(this.#clock, waitMs, connection.call(method, args), address);
    if (use) [use.isInUse, use.isAwaited] = [true, false];
    return result;
  }

  /** A call whose fate does not matter. */
  tell<Name extends keyof DirectoryCalls>(address: string, method: Name, args: ArgsOf<DirectoryCalls[Name]>): void {
    if (!this.#isClosed) this.to(address).notify(method, args);
  }

  /** Fails the calls that are still waiting for a process which is taken for dead. */
  drop(address: string): void {
    this.#open.get(address)?.connection.close();
  }

  close(): void {
    this.#isClosed = true;
    this.#stopSweeping();
    for (const { connection } of this.#open.values()) connection.close();
  }

  #sweep(): void {
    for (const use of this.#open.values()) {
      if (!use.isInUse) use.connection.close();
      use.isInUse = false;
    }
  }
}

/** Rejects with `TIMEOUT` if the call takes longer. An answer that waited out a pause of our own still counts. */
export function within<Result>(clock: Clock, waitMs: number, call: Promise<Result>, who: string): Promise<Result> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(new SlotmeshError('TIMEOUT', `${who} was silent for ${Math.round(waitMs)} ms`));
    const cancel = clock.after(waitMs, () => clock.soon(giveUp));
    void call.then(resolve, reject).then(cancel);
  });
}
