import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { shown } from '../app/name.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';

export interface EtcdOptions {
  /** URLs of an etcd cluster that keeps the topology, in place of voters among the nodes. */
  readonly etcd?: string | readonly string[] | undefined;
  /** Where this cluster's keys are: `/slotmesh` by default. Each cluster needs its own. */
  readonly etcdPrefix?: string | undefined;
  /** A PEM file of the authority that signed etcd's certificates. */
  readonly etcdCa?: string | undefined;
  /** PEM files of a client certificate and its key. */
  readonly etcdCert?: string | undefined;
  readonly etcdKey?: string | undefined;
  /** For an etcd with `auth enable`. Its password is the first of the next two, or else `SLOTMESH_ETCD_PASSWORD`. */
  readonly etcdUser?: string | undefined;
  readonly etcdPassword?: string | undefined;
  /** It is read again at each login, so the password can change while the node runs. */
  readonly etcdPasswordFile?: string | undefined;
}

export type EtcdUser = { readonly name: string } & ({ readonly password: string } | { readonly passwordFile: string });

/** Plain data, since it is used on the membership thread. */
export interface EtcdConfig {
  readonly endpoints: readonly string[];
  readonly prefix: string;
  readonly user?: EtcdUser | undefined;
  readonly tls: {
    readonly ca?: string | undefined;
    readonly cert?: string | undefined;
    readonly key?: string | undefined;
  };
}

const passwordAdvice = 'give the password in --etcd-password-file or SLOTMESH_ETCD_PASSWORD';

export function etcdConfigOf(options: EtcdOptions): EtcdConfig | undefined {
  const { etcd = [], etcdPrefix, etcdCa, etcdCert, etcdKey } = options;
  const user = userOf(options);
  // Before anything quotes a part of it.
  if (String(etcd).includes('@')) throw bad(`--etcd takes no user or password; use --etcd-user, and ${passwordAdvice}`);
  const endpoints = (typeof etcd === 'string' ? etcd.split(',') : etcd).map(endpointOf);
  const hasFiles = (etcdCa ?? etcdCert ?? etcdKey) !== undefined;
  if (endpoints.length === 0) {
    if (hasFiles || user || etcdPrefix !== undefined) throw bad('the other --etcd-* flags need --etcd URL');
    return undefined;
  }
  if (hasFiles && endpoints.some((url) => url.startsWith('http:'))) throw bad('certificates need https:// in --etcd');
  if ((etcdCert === undefined) !== (etcdKey === undefined)) throw bad('--etcd-cert and --etcd-key go together');
  const prefix = (etcdPrefix ?? '/slotmesh').replace(/\/+$/, '');
  if (!/^[!-~]{1,200}$/.test(prefix)) throw bad(`--etcd-prefix is a path such as /orders, found ${shown(etcdPrefix)}`);
  try {
    const [ca, cert, key] = [etcdCa, etcdCert, etcdKey].map((path) => path && readFileSync(path, 'utf8'));
    if (hasFiles) createSecureContext({ ca, cert, key });
    return { endpoints, prefix, user, tls: { ca, cert, key } };
  } catch (error) {
    throw bad(`cannot use the certificates for etcd: ${messageOf(error)}`);
  }
}

export function passwordOf(user: EtcdUser): string {
  if ('password' in user) return user.password;
  try {
    return new TextDecoder().decode(readFileSync(user.passwordFile)).replace(/[\r\n]+$/, '');
  } catch (error) {
    // Not its message, nor the path: the password itself may have been given in the path's place.
    throw bad(`cannot read the file of --etcd-password-file (${(error as NodeJS.ErrnoException).code})`);
  }
}

/** There is no flag for the password itself, since any user of the machine can read a command line. */
function userOf({ etcdUser: name, etcdPassword, etcdPasswordFile: passwordFile }: EtcdOptions): EtcdUser | undefined {
  if (name === undefined) {
    if ((etcdPassword ?? passwordFile) !== undefined) throw bad('a password for etcd needs --etcd-user');
    return undefined;
  }
  if (typeof name !== 'string' || !/^[^:]+$/.test(name)) throw bad(`--etcd-user takes a name alone; ${passwordAdvice}`);
  const password = etcdPassword ?? process.env.SLOTMESH_ETCD_PASSWORD ?? '';
  const user = etcdPassword === undefined && passwordFile !== undefined ? { name, passwordFile } : { name, password };
  if (typeof password !== 'string' || passwordOf(user) === '')
    throw bad(`--etcd-user needs a password; ${passwordAdvice}`);
  return user;
}

function endpointOf(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url.origin;
  throw bad(`--etcd takes URLs such as http://10.0.0.1:2379, found ${shown(text)}`);
}

function bad(cause: string): SlotmeshError {
  return new SlotmeshError('BAD_SETTING', cause);
}
