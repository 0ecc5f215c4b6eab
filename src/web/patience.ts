import type { ErrorCode, SlotmeshError } from '../base/errors.ts';

/** How long `connect` keeps trying addresses where nothing listens. */
const nobodyThereMs = 2000;
/** New tokens that are refused, in a row. One node may be behind with a secret. */
const refusedTokensMax = 6;
/** For a server that gives no token, as while it restarts, and for a refusal that the other nodes might not share. */
const troubleMs = 20_000;
/** No node would answer otherwise. */
const lasting: readonly ErrorCode[] = ['BAD_FRAME', 'TOO_LARGE', 'BAD_SETTING'];
/** Another node, with other flags or another version, may. */
const ofOneNode: readonly ErrorCode[] = ['FORBIDDEN', 'REFUSED'];

/** Decides when a client stops trying. An outage alone never ends one that has been connected. */
export class Patience {
  readonly #nodes: number;
  readonly #canRenew: boolean;
  readonly #startMs: number;
  #wasReady = false;
  #tries = 0;
  #refusedTokens = 0;
  #troubleSinceMs: number | undefined;
  /** By URL. */
  readonly #refusals = new Map<string, SlotmeshError>();

  constructor(nodes: number, canRenew: boolean, nowMs: number) {
    this.#nodes = nodes;
    this.#canRenew = canRenew;
    this.#startMs = nowMs;
  }

  onReady(): void {
    [this.#wasReady, this.#refusedTokens, this.#troubleSinceMs] = [true, 0, undefined];
    this.#refusals.clear();
  }

  /** Why it ends, if it does. There is no `url` if no token could be had. */
  endAfter(cause: SlotmeshError, url: string | undefined, nowMs: number): SlotmeshError | undefined {
    const { code } = cause;
    const isRefusal = ofOneNode.includes(code);
    if (url) this.#tries++;
    if (url && isRefusal) this.#refusals.set(url, cause);
    if (lasting.includes(code) || this.#refusals.size === this.#nodes) return cause;
    if (code === 'UNAUTHORIZED') {
      if (!this.#canRenew || (!url && !this.#wasReady)) return cause;
      if (url) return ++this.#refusedTokens >= (this.#wasReady ? refusedTokensMax : 2) ? cause : undefined;
    }
    if (this.#wasReady) {
      if (url && !isRefusal) return undefined;
      this.#troubleSinceMs ??= nowMs;
      return nowMs - this.#troubleSinceMs > troubleMs ? cause : undefined;
    }
    const [refusal] = this.#refusals.values();
    const hasTriedAll = code !== 'NOT_READY' && this.#tries >= this.#nodes;
    const isHopeless = hasTriedAll && (refusal || code === 'OVERLOADED' || nowMs - this.#startMs > nobodyThereMs);
    return isHopeless ? (refusal ?? cause) : undefined;
  }
}
