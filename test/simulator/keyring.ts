import { Keyring } from '../../src/wire/keyring.ts';
import type { SimulatedClock } from './clock.ts';

export const simulatedSecret = 'the secret of every simulated cluster';

/** The shipped keyring. Its signatures are made on real threads, and arrive as steps, so that a seed replays them. */
export class SimulatedKeyring extends Keyring {
  readonly #clock: SimulatedClock;

  constructor(clock: SimulatedClock) {
    super([simulatedSecret]);
    this.#clock = clock;
  }

  override signGrant(...args: Parameters<Keyring['signGrant']>): Promise<string> {
    return this.#asStep(super.signGrant(...args));
  }

  override verifyGrant(...args: Parameters<Keyring['verifyGrant']>): ReturnType<Keyring['verifyGrant']> {
    return this.#asStep(super.verifyGrant(...args));
  }

  #asStep<Result>(work: Promise<Result>): Promise<Result> {
    this.#clock.scheduler.outside.push(work.catch(() => {}));
    return new Promise((resolve) => this.#clock.soon(() => resolve(work)));
  }
}
