import type { Report } from '../wire/answer.ts';

/** Puts a flow's reports in order of cause and effect, drops repeats, and sees when none is left to come. */
export class Flow {
  /** Whether the event that the client sent has been applied, as far as is known. */
  applied = false;
  readonly #seen = new Set<string>();
  readonly #expected = new Set<string>();
  /** Those that came before the report of the hop that caused them. */
  readonly #early = new Map<string, Report>();
  #hasStarted = false;

  get hasEnded(): boolean {
    return this.#hasStarted && this.#expected.size === 0;
  }

  get early(): Iterable<Report> {
    return this.#early.values();
  }

  /** Returns the reports that are next in order now. */
  add(report: Report): Report[] {
    if (this.#seen.has(report.id)) return [];
    this.#seen.add(report.id);
    if (report.first) this.#hasStarted = true;
    else if (!this.#expected.delete(report.id)) {
      this.#early.set(report.id, report);
      return [];
    }
    const ready = [report];
    for (const { next, applied } of ready) {
      this.applied ||= applied;
      for (const id of next) {
        const early = this.#early.get(id);
        if (early) ready.push(early);
        if (!this.#early.delete(id)) this.#expected.add(id);
      }
    }
    return ready;
  }
}
