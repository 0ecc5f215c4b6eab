import { type ChildProcess, execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { etcdGateway } from '../../src/node/etcd-gateway.ts';
import { loopback, reservePort } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';

/** CI skips nothing: there a missing etcd fails the tests. */
export const skipsEtcd = !process.env.CI && spawnSync('etcd', ['--version']).status !== 0;
if (skipsEtcd) console.warn('Skipping the etcd tests: there is no etcd on PATH (Debian: etcd-server).');

/** A real etcd on loopback. With `secure` it demands a client certificate. */
export async function startEtcd({ members = 1, secure = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'slotmesh-etcd-'));
  const ports = await Promise.all(Array.from({ length: 2 * members }, reservePort));
  const urls = ports.slice(0, members).map(({ port }) => `${secure ? 'https' : 'http'}://${loopback}:${port}`);
  const peerUrls = ports.slice(members).map(({ port }) => `http://${loopback}:${port}`);
  const [cert, key] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  if (secure) {
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /O=test';
    const files = ['-addext', `subjectAltName=IP:${loopback}`, '-keyout', key, '-out', cert];
    execFileSync('openssl', [...request.split(' '), ...files], { stdio: 'ignore' });
  }
  const argsOf = (at: number) => [
    ...['--name', `m${at}`, '--data-dir', join(folder, `m${at}`)],
    ...['--heartbeat-interval', '50', '--election-timeout', '250'],
    ...['--listen-peer-urls', peerUrls[at], '--initial-advertise-peer-urls', peerUrls[at]],
    ...['--initial-cluster', peerUrls.map((url, other) => `m${other}=${url}`).join()],
    ...['--listen-client-urls', urls[at], '--advertise-client-urls', urls[at]],
    ...(secure ? ['--cert-file', cert, '--key-file', key, '--trusted-ca-file', cert, '--client-cert-auth'] : []),
  ];
  const pem = (path: string) => readFileSync(path, 'utf8');
  const call = etcdGateway({ endpoints: urls, tls: secure ? { ca: pem(cert), cert: pem(cert), key: pem(key) } : {} });
  let children: ChildProcess[] = [];

  /** The revision, which rises with every write. */
  const revision = async () => (await call<{ header: { revision: string } }>('kv/txn', {}, 1000)).header.revision;
  async function start() {
    children = urls.map((_, at) => spawn('etcd', argsOf(at), { stdio: 'ignore' }));
    await until('etcd to answer', revision);
  }
  /** Kills the first members. */
  async function kill(count = members) {
    await Promise.all(children.splice(0, count).map((child) => child.kill('SIGKILL') && once(child, 'exit')));
  }
  async function close() {
    await kill();
    for (const { release } of ports) release();
    rmSync(folder, { recursive: true, force: true });
  }
  await start().catch((error) => close().then(() => Promise.reject(error)));
  return { urls, cert, key, call, revision, start, kill, close };
}
