// The files with which a source proves itself to its server, and checks that server.
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { messageOf, SlotmeshError } from '../base/errors.ts';

/** PEM files. They are read at each connection, so renewed ones need no restart. */
export interface TlsFiles {
  /** The authority that signed the server's certificate, if Node.js does not trust it already. */
  readonly tlsCa?: string | undefined;
  /** A client certificate, for a server that asks for one. */
  readonly tlsCert?: string | undefined;
  /** That certificate's key. */
  readonly tlsKey?: string | undefined;
}

export interface Pems {
  ca?: string;
  cert?: string;
  key?: string;
}

export const tlsAdvice = "check the URL's scheme and host, --tls-ca, --tls-cert and --tls-key";

export function checkTlsFiles({ tlsCa, tlsCert, tlsKey }: TlsFiles, url: URL, secureScheme: string): void {
  if (!tlsCert !== !tlsKey) throw new SlotmeshError('BAD_SETTING', 'give --tls-cert and --tls-key together');
  if ((tlsCa || tlsCert) && url.protocol !== `${secureScheme}:`) {
    throw new SlotmeshError('BAD_SETTING', `--tls-ca and --tls-cert need a URL that starts with ${secureScheme}://`);
  }
}

export async function readPems({ tlsCa, tlsCert, tlsKey }: TlsFiles): Promise<Pems> {
  const pems: Pems = {};
  if (tlsCa) pems.ca = await readCredential('--tls-ca', tlsCa);
  if (tlsCert) pems.cert = await readCredential('--tls-cert', tlsCert);
  if (tlsKey) pems.key = await readCredential('--tls-key', tlsKey);
  // Throws for a damaged file or a key of another certificate, which a client library may report as a failed dial.
  createSecureContext(pems);
  return pems;
}

export function readCredential(flag: string, path: string): Promise<string> {
  return readFile(path, 'utf8').catch((error) => {
    throw new SlotmeshError('BAD_SETTING', `cannot read the file of ${flag}: ${messageOf(error)}`);
  });
}
