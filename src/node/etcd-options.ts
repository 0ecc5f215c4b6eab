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
}

/** Plain data, since it is used on the membership thread. */
export interface EtcdConfig {
  readonly endpoints: readonly string[];
  readonly prefix: string;
  readonly tls: {
    readonly ca?: string | undefined;
    readonly cert?: string | undefined;
    readonly key?: string | undefined;
  };
}

export function etcdConfigOf({
  etcd = [],
  etcdPrefix,
  etcdCa,
  etcdCert,
  etcdKey,
}: EtcdOptions): EtcdConfig | undefined {
  const endpoints = (typeof etcd === 'string' ? etcd.split(',') : etcd).map(endpointOf);
  const hasFiles = (etcdCa ?? etcdCert ?? etcdKey) !== undefined;
  if (endpoints.length === 0) {
    if (hasFiles || etcdPrefix !== undefined) throw bad('the other --etcd-* flags need --etcd URL');
    return undefined;
  }
  if (hasFiles && endpoints.some((url) => url.startsWith('http:'))) throw bad('certificates need https:// in --etcd');
  if ((etcdCert === undefined) !== (etcdKey === undefined)) throw bad('--etcd-cert and --etcd-key go together');
  const prefix = (etcdPrefix ?? '/slotmesh').replace(/\/+$/, '');
  if (!/^[!-~]{1,200}$/.test(prefix)) throw bad(`--etcd-prefix is a path such as /orders, found ${shown(etcdPrefix)}`);
  try {
    const [ca, cert, key] = [etcdCa, etcdCert, etcdKey].map((path) => path && readFileSync(path, 'utf8'));
    if (hasFiles) createSecureContext({ ca, cert, key });
    return { endpoints, prefix, tls: { ca, cert, key } };
  } catch (error) {
    throw bad(`cannot use the certificates for etcd: ${messageOf(error)}`);
  }
}

function endpointOf(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.username || url?.password) throw bad('--etcd takes no user or password; use --etcd-cert and --etcd-key');
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url.origin;
  throw bad(`--etcd takes URLs such as http://10.0.0.1:2379, found ${shown(text)}`);
}

function bad(cause: string): SlotmeshError {
  return new SlotmeshError('BAD_SETTING', cause);
}
