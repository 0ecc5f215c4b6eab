import { SlotmeshError } from '../base/errors.ts';

/**
 * Checks a server's URL before a client library can quote it in an error. The URL may hold a password, so messages
 * show its `host` and nothing else.
 */
export function serverUrl(text: string, schemes: readonly string[]): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && !isCutShort(url) && schemes.includes(url.protocol.slice(0, -1))) return url;
  throw malformed(schemes[0]!);
}

/** A bare "/", "?" or "#" in a password ends the host early, and part of the password would be taken for it. */
function isCutShort({ host, username, password, pathname, search, hash }: URL): boolean {
  const rest = pathname + search + hash;
  // After a login, an "@" may also be in the name of a database or the value of a parameter.
  return host !== '' && (username || password ? /^[^=]*@.*[:/]/.test(rest) : rest.includes('@'));
}

/** What a URL says of its server and login, without the brackets and percent-encoding of its syntax. */
export function partsOf(url: URL): { host: string; user: string; password: string } {
  try {
    const [user, password] = [decodeURIComponent(url.username), decodeURIComponent(url.password)];
    return { host: url.hostname.replace(/^\[(.*)]$/, '$1'), user, password };
  } catch {
    throw malformed(url.protocol.slice(0, -1));
  }
}

function malformed(scheme: string): SlotmeshError {
  const form = `${scheme}://USER:PASSWORD@HOST:PORT`;
  return new SlotmeshError('BAD_SETTING', `the URL must look like ${form}, with special characters percent-encoded`);
}
