import { toJson } from '../../base/json.ts';
import type { Client } from '../../client/client.ts';
import type { WaitOptions } from '../../client/deadline.ts';
import type { DeadLetter } from '../../wire/calls.ts';
import { excerpt } from './excerpt.ts';

/** A screenful to find a cause by. `slotmesh dead-letters` gives them all, and whole. */
const lettersShown = 100;
const textCharacters = 4000;
/** Letters are stored in no order of time, so the newest are known only once all are read. */
const searchMaxMs = 5000;

export type LetterPreview = Omit<DeadLetter, 'payload'> & { readonly payload: string };

export interface Letters {
  readonly newest: readonly LetterPreview[];
  readonly count: number;
  /** Why there may be others, newer ones too. */
  readonly gap: string | undefined;
}

export async function newestLetters(client: Client, wait: WaitOptions): Promise<Letters> {
  const untilMs = performance.now() + searchMaxMs;
  const kept: DeadLetter[] = [];
  const trim = (): unknown => kept.sort((a, b) => b.time - a.time || (a.id < b.id ? 1 : -1)).splice(lettersShown);
  let count = 0;
  let gap: string | undefined;
  for await (const letter of client.deadLetters(wait)) {
    count++;
    if (kept.push(letter) === 2 * lettersShown) trim();
    if (performance.now() < untilMs) continue;
    gap = `there are too many to read in ${searchMaxMs / 1000} s; slotmesh dead-letters lists them all`;
    break;
  }
  trim();
  return { newest: kept.map(previewOf), count, gap };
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
