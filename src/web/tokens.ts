import { shown } from '../app/name.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { Deadline } from '../client/deadline.ts';
import type { WebWorld } from './world.ts';

export type TokenSource = string | (() => string | Promise<string>);

/** A function that hangs is asked again after this long. */
const askMs = 10_000;
/** The rest of a token's life is for a slow server, and for a browser that holds a hidden tab's timers back. */
const renewAtShare = 2 / 3;
const renewMinMs = 250;

/** Keeps a token for as long as it is good, and asks for the next. */
export class Tokens {
  readonly #source: TokenSource;
  readonly #clock: WebWorld['clock'];
  #token: string | undefined;
  /** On the wall clock, which goes on while a laptop sleeps. */
  #renewMs = Number.POSITIVE_INFINITY;
  #asking: Deadline | undefined;

  constructor(source: TokenSource, clock: WebWorld['clock']) {
    this.#source = source;
    this.#clock = clock;
  }

  get canRenew(): boolean {
    return typeof this.#source === 'function';
  }

  get isDue(): boolean {
    return this.canRenew && this.#clock.wall() >= this.#renewMs;
  }

  /** The last one, if no other can be had and it has not been refused. Throws `UNAUTHORIZED`. */
  async get(): Promise<string> {
    if (this.#token !== undefined && !this.isDue) return this.#token;
    const source = this.#source;
    const deadline = new Deadline(this.#clock, { timeoutMs: askMs });
    this.#asking = deadline;
    try {
      this.#token = checked(await deadline.race(Promise.resolve(typeof source === 'function' ? source() : source)));
      this.#renewMs = Number.POSITIVE_INFINITY;
    } catch (error) {
      if (this.#token === undefined) throw new SlotmeshError('UNAUTHORIZED', `no token: ${messageOf(error)}`);
    } finally {
      deadline.end();
    }
    return this.#token;
  }

  accepted(lifeMs: number): void {
    this.#renewMs = this.#clock.wall() + Math.max(renewMinMs, renewAtShare * lifeMs);
  }

  refused(): void {
    this.#token = undefined;
  }

  close(): void {
    this.#asking?.end();
  }
}

/** Quotes none of it. A server's error page must not take the place of a token that still works. */
function checked(token: unknown): string {
  if (token === undefined || token === null || token === '') throw new Error('it is missing; client.grant makes one');
  if (typeof token !== 'string') throw new Error(`it must be a text, found ${shown(token)}`);
  if (/^[^\s"<]+$/.test(token.trim())) return token.trim();
  throw new Error('a token is one word, with no quotes and no "Bearer"; is this an error page?');
}
