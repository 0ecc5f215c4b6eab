import { distance } from 'fastest-levenshtein';
import type { Rehearsal } from '../app/workflows/host.ts';
import { PermanentError } from '../base/errors.ts';

type Fake = (attempt: never) => unknown;

/** The functions that a test has put in place of steps. */
export class FakeSteps implements Rehearsal {
  /** By workflow and step. */
  readonly #fakes = new Map<string, Map<string, Fake>>();

  set(workflow: string, step: string, fake: Fake): void {
    this.#fakes.set(workflow, (this.#fakes.get(workflow) ?? new Map()).set(step, fake));
  }

  /** A step's name is known only as it runs. A misspelt fake must not let the real one run, which may charge a card. */
  fakeOf(workflow: string, step: string): Fake | undefined {
    const fakes = this.#fakes.get(workflow);
    const near = fakes?.has(step) ? undefined : [...(fakes?.keys() ?? [])].find((name) => isTypo(name, step));
    if (near === undefined) return fakes?.get(step);
    throw new PermanentError(`the test has faked "${near}", and the step is "${step}"; fake both if both exist`);
  }
}

/** Names that differ in their numbers are taken to be of different steps. */
function isTypo(name: string, step: string): boolean {
  const edits = distance(name.toLowerCase(), step.toLowerCase());
  return edits <= Math.min(2, step.length / 3) && name.replace(/\D/g, '') === step.replace(/\D/g, '');
}
