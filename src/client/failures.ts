import { type Failure, type Outcome, SlotmeshError } from '../base/errors.ts';
import type { Report } from '../wire/answer.ts';

/** A report comes again only around a move or a new connection, so a short memory is enough. */
const rememberedMax = 50_000;

/** The failure of one hop. Its dead letter's id is the number of a slot, a dash and `hop`. */
export class HopError extends SlotmeshError {
  readonly #hop: string;

  constructor(hop: string, { code, message }: Failure, outcome: Outcome | undefined) {
    // Whether the event had run is among what is gone.
    super(code, message, code === 'ERASED' ? 'unknown' : outcome);
    this.#hop = hop;
  }

  get hop(): string {
    return this.#hop;
  }
}

export function errorOf({ id, failure }: Report, applied: boolean): HopError {
  return new HopError(id, failure!, applied ? 'applied' : 'not-applied');
}

/** How the test kit reaches a client's `Failures`. */
export const failuresOf = Symbol('failures');

/** The failures that no call was waiting for. `settled` tells of them. */
export class Failures {
  readonly #known = new Set<string>();
  /** Those of them that the next `settled` will tell of. */
  readonly #untold = new Set<string>();
  #first: HopError | undefined;
  #count = 0;
  /** What holds for all of them. */
  #outcome: Outcome | undefined;

  /** A caller has been told of this one. */
  told({ id }: Report): void {
    this.#known.add(id);
    if (this.#known.size <= rememberedMax) return;
    const [oldest] = this.#known;
    this.#known.delete(oldest!);
    this.#untold.delete(oldest!);
  }

  hasTold(hop: string): boolean {
    return this.#known.has(hop) && !this.#untold.has(hop);
  }

  add(report: Report): void {
    if (!report.failure || report.isOfRun || this.#known.has(report.id)) return;
    this.told(report);
    this.#untold.add(report.id);
    this.#first ??= errorOf(report, !report.first);
    const outcome = report.first ? 'not-applied' : 'applied';
    this.#outcome = this.#count++ === 0 || this.#outcome === outcome ? outcome : 'unknown';
  }

  /** One error for all since the last call. */
  take(): SlotmeshError | undefined {
    const [first, more] = [this.#first, this.#count - 1];
    this.#first = undefined;
    this.#count = 0;
    this.#untold.clear();
    if (!first || more === 0) return first;
    const advice = first.code === 'ERASED' ? '' : '; "slotmesh dead-letters" lists them';
    const message = `${first.message} (and ${more} more${advice})`;
    return new HopError(first.hop, { code: first.code, message }, this.#outcome);
  }
}
