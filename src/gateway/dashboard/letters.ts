import { toJson } from '../../base/json.ts';
import type { Client } from '../../client/client.ts';
import type { WaitOptions } from '../../client/deadline.ts';
import type { DeadLetter } from '../../wire/calls.ts';
import type { LetterFilter } from '../../wire/letter-filter.ts';
import { excerpt } from './excerpt.ts';

/** A screenful to find a cause by. `slotmesh dead-letters` gives them all, and whole. */
const lettersShown = 100;
/** The page changes letters by their ids, so that it touches none which came after it asked. */
const idsMax = 1000;
const textCharacters = 4000;
/** Letters are stored in no order of time, so the newest are known only once all are read. */
const searchMaxMs = 5000;

export type LetterPreview = Omit<DeadLetter, 'payload'> & { readonly payload: string };

export interface Letters {
  readonly newest: readonly LetterPreview[];
  readonly count: number;
  /** Of all that were counted, unless they are too many. */
  readonly ids: readonly string[] | undefined;
  /** Why there may be others, newer ones too. */
  readonly gap: string | undefined;
}

export async function newestLetters(client: Client, filter: LetterFilter, wait: WaitOptions): Promise<Letters> {
  const untilMs = performance.now() + searchMaxMs;
  const kept: DeadLetter[] = [];
  const trim = (): unknown => kept.sort((a, b) => b.time - a.time || (a.id < b.id ? 1 : -1)).splice(lettersShown);
  const ids: string[] = [];
  let [count, unserved] = [0, 0];
  let gap: string | undefined;
  for await (const letter of client.deadLetters({ ...filter, ...wait, onUnserved: () => unserved++ })) {
    if (++count <= idsMax) ids.push(letter.id);
    if (kept.push(letter) === 2 * lettersShown) trim();
    if (performance.now() < untilMs) continue;
    gap = `there are too many to read in ${searchMaxMs / 1000} s; narrow the filter, or run slotmesh dead-letters`;
    break;
  }
  trim();
  if (unserved > 0) gap ??= `${unserved} of the slots are without a live owner, and were not read`;
  return { newest: kept.map(previewOf), count, ids: count <= idsMax ? ids : undefined, gap };
}

function previewOf(letter: DeadLetter): LetterPreview {
  const { payload, message, stack } = letter;
  return {
    ...letter,
    payload: excerpt(toJson(payload), textCharacters),
    message: excerpt(message, textCharacters),
    stack: stack && excerpt(stack, textCharacters),
  };
}
