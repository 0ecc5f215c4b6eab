import { type Outcome, SlotmeshError } from '../base/errors.ts';
import type { Report } from '../wire/answer.ts';

/** A report comes again only around a move or a new connection, so a short memory is enough. */
const rememberedMax = 50_000;

export function errorOf({ failure }: Report, applied: boolean): SlotmeshError {
  return new SlotmeshError(failure!.code, failure!.message, applied ? 'applied' : 'not-applied');
}

/** The failures that no call was waiting for. `settled` tells of them. */
export class Failures {
  readonly #known = new Set<string>();
  #first: SlotmeshError | undefined;
  #count = 0;
  /** What holds for all of them. */
  #outcome: Outcome | undefined;

  /** A caller has been told of this one. */
  told({ id }: Report): void {
    this.#known.add(id);
    if (this.#known.size > rememberedMax) this.#known.delete(this.#known.values().next().value!);
  }

  add(report: Report): void {
    if (!report.failure || this.#known.has(report.id)) return;
    this.told(report);
    this.#first ??= errorOf(report, !report.first);
    const outcome = report.first ? 'not-applied' : 'applied';
    this.#outcome = this.#count++ === 0 || this.#outcome === outcome ? outcome : 'unknown';
  }

  /** One error for all since the last call. */
  take(): SlotmeshError | undefined {
    const [first, more] = [this.#first, this.#count - 1];
    this.#first = undefined;
    this.#count = 0;
    if (!first || more === 0) return first;
    const message = `${first.message} (and ${more} more; "slotmesh dead-letters" lists them)`;
    return new SlotmeshError(first.code, message, this.#outcome);
  }
}
