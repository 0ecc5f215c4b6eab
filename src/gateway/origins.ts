import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';

/** An origin as a browser sends it, from one as people type it. */
export function originOf(given: string): string {
  const isWhole = typeof given === 'string' && /^[a-z][\w+.-]*:\/\/[^\s/?#@*]+\/?$/i.test(given.trim());
  if (isWhole && URL.canParse(given)) {
    const { protocol, host } = new URL(given);
    return `${protocol}//${host}`;
  }
  const rule = 'an origin is a scheme, a host and perhaps a port, such as https://app.example.com, with no path or *';
  throw new SlotmeshError('BAD_SETTING', `--http-origin: ${rule}; found ${shown(given)}`);
}
