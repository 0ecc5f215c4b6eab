import type { Report } from '../wire/answer.ts';

/** Puts a flow's reports in order of cause and effect, drops repeats, and sees when none is left to come. */
export class Flow {
  /** Whether the event that the client sent has been applied, as far as is known. */
  applied = false;
  /** By id. A report stands for its hop if it came before that of the hop that caused it. */
  readonly #hops = new Map<string, 'expected' | 'taken' | Report>();
  #expected = 0;
  #hasStarted = false;

  get hasEnded(): boolean {
    return this.#hasStarted && this.#expected === 0;
  }

  /** The reports that wait for those of the hops that caused them. */
  get early(): Report[] {
    const early: Report[] = [];
    for (const hop of this.#hops.values()) if (typeof hop === 'object') early.push(hop);
    return early;
  }

  /** Returns the reports that are next in order now. */
  add(report: Report): Report[] {
    const known = this.#hops.get(report.id);
    if (known !== undefined && known !== 'expected') return [];
    if (known === 'expected') this.#expected--;
    else if (report.first) this.#hasStarted = true;
    else {
      this.#hops.set(report.id, report);
      return [];
    }
    const ready = [report];
    for (const { id, next, applied } of ready) {
      this.#hops.set(id, 'taken');
      this.applied ||= applied;
      for (const caused of next) this.#expect(caused, ready);
    }
    return ready;
  }

  #expect(id: string, ready: Report[]): void {
    const known = this.#hops.get(id);
    if (typeof known === 'object') ready.push(known);
    else if (known === undefined) {
      this.#hops.set(id, 'expected');
      this.#expected++;
    }
  }
}
