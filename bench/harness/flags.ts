// Parsers for the values of flags.
import { InvalidArgumentError } from 'commander';

export function positive(text: string): number {
  if (!(Number(text) > 0 && Number.isFinite(Number(text)))) throw new InvalidArgumentError('Give a number above 0.');
  return Number(text);
}

export function wholeNumber(text: string): number {
  if (!Number.isSafeInteger(positive(text))) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

/** Some of these names, with commas between. */
export function someOf(names: readonly string[]): (list: string) => string[] {
  return (list) => {
    const chosen = list.split(',');
    if (chosen.every((name) => names.includes(name))) return chosen;
    throw new InvalidArgumentError(`Choose from ${names.join(', ')}.`);
  };
}

export function namesOf(all: readonly { readonly name: string }[]): string[] {
  return all.map(({ name }) => name);
}
