import { messageOf, SlotmeshError } from '../base/errors.ts';
import type { Cancel, World } from '../base/world.ts';
import { parseToken } from '../wire/token.ts';
import { within } from './connections.ts';
import { pauseMaxMs } from './periods.ts';

export type TokenFunction = () => string | Promise<string>;

/** A function that hangs is asked again after this long. */
const askMs = 10_000;
/** The rest of a token's life is for asking again, if the function fails. */
const renewAtShare = 2 / 3;
/** A wall clock may be set, and a timer would not follow that. */
const checkMaxMs = 60_000;
/** A function that has given so many refused tokens in a row has no good one. */
const refusedTokensMax = 6;

/** A member's token, from a function that is asked again before it expires and when it is refused. */
export class MemberToken {
  /** For each new connection. One that is open ends with the token that opened it, and is dialled again at once. */
  token = '';
  readonly #source: TokenFunction;
  readonly #world: Pick<World, 'clock' | 'log'>;
  /** On the wall clock. */
  #dueMs = Number.POSITIVE_INFINITY;
  #isRefused = false;
  #refusedTokens = 0;
  #hasWarned = false;
  #isClosed = false;
  #cancel: Cancel | undefined;
  #stopAsking: Cancel | undefined;

  constructor(source: TokenFunction, world: Pick<World, 'clock' | 'log'>) {
    this.#source = source;
    this.#world = world;
  }

  /** A function that fails has not had its say, so it is waited for. */
  get mayImprove(): boolean {
    return this.#refusedTokens < refusedTokensMax;
  }

  /** Gets the first token. Throws `UNAUTHORIZED`. */
  async start(): Promise<void> {
    await this.#ask().catch((error: unknown) => {
      throw new SlotmeshError('UNAUTHORIZED', `no token: ${messageOf(error)}`, 'not-applied');
    });
    this.#wait();
  }

  /** Takes the fate of each attempt to renew. */
  onRenewal(trouble?: SlotmeshError): void {
    if (!trouble) this.#refusedTokens = 0;
    const isRefusal = trouble?.code === 'UNAUTHORIZED' || trouble?.code === 'FORBIDDEN';
    if (!isRefusal || this.#isRefused) return;
    this.#isRefused = true;
    this.#refusedTokens++;
    this.#dueMs = Number.NEGATIVE_INFINITY;
    // Without a timer, the function is being asked already.
    if (this.#cancel) void this.#refresh();
  }

  close(): void {
    this.#isClosed = true;
    this.#stopAsking?.();
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #wait(): void {
    if (this.#isClosed) return;
    const { clock } = this.#world;
    const waitMs = Math.min(Math.max(pauseMaxMs, this.#dueMs - clock.wall()), checkMaxMs);
    this.#cancel = clock.after(waitMs, () => (clock.wall() < this.#dueMs ? this.#wait() : void this.#refresh()));
  }

  async #refresh(): Promise<void> {
    this.#cancel?.();
    this.#cancel = undefined;
    await this.#ask().catch((error: unknown) => {
      if (!this.#hasWarned && !this.#isClosed) this.#world.log.warn({}, `no token: ${messageOf(error)}; still asking`);
      this.#hasWarned = true;
    });
    this.#wait();
  }

  /** What is no token does not take the place of one that still works, and is not quoted. */
  async #ask(): Promise<void> {
    const { clock } = this.#world;
    const source = this.#source;
    const asked = new Promise<unknown>((resolve, reject) => {
      this.#stopAsking = () => reject(new Error('the member has closed'));
      (async () => source())().then(resolve, reject);
    });
    const given = await within(clock, askMs, asked, 'the function');
    if (typeof given !== 'string') throw new Error(`the function must give a text, found ${typeof given}`);
    const parsed = parseToken(given.trim());
    if (!parsed) throw new Error('the function gave no whole token; make one with: slotmesh token --directory');
    const nowMs = clock.wall();
    this.token = given.trim();
    this.#dueMs = nowMs + renewAtShare * ((parsed.untilMs ?? Number.POSITIVE_INFINITY) - nowMs);
    this.#isRefused = false;
    this.#hasWarned = false;
  }
}
