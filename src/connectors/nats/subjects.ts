import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';

export function checkSubject(subject: string): void {
  const tokens = subject.split('.');
  if (tokens.every((token) => /^\S+$/.test(token)) && !tokens.slice(0, -1).includes('>')) return;
  const form = 'words with dots between them, no spaces, and ">" only as the last';
  throw new SlotmeshError('BAD_SETTING', `a subject must be ${form}, found ${shown(subject)}`);
}

export function hasWildcard(subject: string): boolean {
  return subject.split('.').some((token) => token === '*' || token === '>');
}

/** Whether a message's subject matches a filter. Its own tokens are plain text, even a `*`. */
export function matches(filter: string, subject: string): boolean {
  const [wanted, tokens] = [filter.split('.'), subject.split('.')];
  const isLongEnough = wanted.at(-1) === '>' ? tokens.length >= wanted.length : tokens.length === wanted.length;
  return isLongEnough && wanted.every((token, at) => token === '>' || token === '*' || token === tokens[at]);
}

/** Whether some subject matches both filters. */
export function overlap(one: string, other: string): boolean {
  const [ones, others] = [one.split('.'), other.split('.')];
  for (const [at, token] of ones.entries()) {
    const facing = others[at];
    if (facing === undefined) return false;
    if (token === '>' || facing === '>') return true;
    if (token !== facing && token !== '*' && facing !== '*') return false;
  }
  return ones.length === others.length;
}
