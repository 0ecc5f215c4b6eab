import type { DeadLetter } from './calls.ts';

/** Chooses the dead letters that fit every field that is given. A list is fitted by any of its items. */
export interface LetterFilter {
  readonly id?: string | readonly string[] | undefined;
  readonly event?: string | readonly string[] | undefined;
  readonly unit?: string | readonly string[] | undefined;
  readonly key?: string | number | readonly (string | number)[] | undefined;
  /** Text that the message holds, in the same case. */
  readonly match?: string | readonly string[] | undefined;
}

export const letterFields = ['id', 'event', 'unit', 'key', 'match'] as const;

/** A filter as it is sent to a node. */
export type LetterChoice = { readonly [Field in keyof LetterFilter]?: readonly string[] | undefined };

export function isChosen(letter: Omit<DeadLetter, 'payload'>, { match, ...exact }: LetterChoice): boolean {
  const fits = (field: keyof typeof exact): boolean => exact[field]?.some((value) => value === letter[field]) ?? true;
  const isMatch = match?.some((text) => letter.message.includes(text)) ?? true;
  return isMatch && fits('id') && fits('event') && fits('unit') && fits('key');
}

/** A dead letter's id, and a number that rises with the order in which its slot's events first failed. */
export type LetterPlace = readonly [id: string, place: number];
