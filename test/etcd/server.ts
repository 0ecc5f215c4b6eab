import { type ChildProcess, execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { etcdGateway } from '../../src/node/etcd-gateway.ts';
import { etcdConfigOf } from '../../src/node/etcd-options.ts';
import { loopback, reservePort } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';

/** CI skips nothing: there a missing etcd fails the tests. */
export const skipsEtcd = !process.env.CI && spawnSync('etcd', ['--version']).status !== 0;
if (skipsEtcd) console.warn('Skipping the etcd tests: there is no etcd on PATH (Debian: etcd-server).');

/**
 * A real etcd on loopback. With `secure` it demands a client certificate, and `usage` is that of its own. With
 * `hasConfigFile` its flags are in a file.
 */
export async function startEtcd({
  members = 1,
  secure = false,
  usage = 'serverAuth,clientAuth',
  hasConfigFile = false,
  flags = [] as string[],
} = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'slotmesh-etcd-'));
  const ports = await Promise.all(Array.from({ length: 2 * members }, reservePort));
  const urls = ports.slice(0, members).map(({ port }) => `${secure ? 'https' : 'http'}://${loopback}:${port}`);
  const peerUrls = ports.slice(members).map(({ port }) => `http://${loopback}:${port}`);
  const [cert, key, serverCert] = ['cert', 'key', 'server'].map((name) => join(folder, `${name}.pem`));
  if (secure) {
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /O=test';
    const files = ['-addext', `subjectAltName=IP:${loopback}`, '-keyout', key, '-out', cert];
    execFileSync('openssl', [...request.split(' '), ...files], { stdio: 'ignore' });
    const extensions = ['-addext', `subjectAltName=IP:${loopback}`, '-addext', `extendedKeyUsage=${usage}`];
    const signing = ['-key', key, '-CA', cert, '-CAkey', key, '-subj', '/O=server', '-out', serverCert];
    execFileSync('openssl', ['req', '-x509', '-days', '1', ...extensions, ...signing], { stdio: 'ignore' });
  }
  const argsOf = (at: number) => [
    ...['--name', `m${at}`, '--data-dir', join(folder, `m${at}`)],
    ...['--heartbeat-interval', '50', '--election-timeout', '250'],
    ...['--listen-peer-urls', peerUrls[at], '--initial-advertise-peer-urls', peerUrls[at]],
    ...['--initial-cluster', peerUrls.map((url, other) => `m${other}=${url}`).join()],
    ...['--listen-client-urls', urls[at], '--advertise-client-urls', urls[at]],
    ...(secure ? ['--cert-file', serverCert, '--key-file', key, '--trusted-ca-file', cert, '--client-cert-auth'] : []),
    ...flags,
  ];
  function configFileOf(at: number) {
    const lines = argsOf(at)
      .join(' ')
      .replaceAll(/ ?--(\S+)/g, '\n$1:');
    writeFileSync(join(folder, `m${at}.yaml`), lines);
    return ['--config-file', join(folder, `m${at}.yaml`)];
  }
  const call = etcdGateway(
    etcdConfigOf({ etcd: urls, ...(secure && { etcdCa: cert, etcdCert: cert, etcdKey: key }) })!,
  );
  let children: ChildProcess[] = [];

  /** The revision, which rises with every write. */
  const revision = async () => (await call<{ header: { revision: string } }>('kv/txn', {}, 1000)).header.revision;
  async function start() {
    children = urls.map((_, at) => spawn('etcd', hasConfigFile ? configFileOf(at) : argsOf(at), { stdio: 'ignore' }));
    // These answers show an etcd that is up, but closed or set up badly on purpose.
    const isUp = ({ message }: Error) => /HTTP 404|clientAuth|user name is empty/.test(message);
    await until('etcd to answer', () => revision().catch(isUp));
  }
  /** Kills the first members. */
  async function kill(count = members) {
    await Promise.all(children.splice(0, count).map((child) => child.kill('SIGKILL') && once(child, 'exit')));
  }
  /** Turns auth on, with a user whose rights are on one prefix. Returns how root makes its calls. */
  async function enableAuth(name: string, password: string, prefix: string) {
    const perm = { permType: 'READWRITE', key: btoa(`${prefix}/`), range_end: btoa(`${prefix}0`) };
    for (const user of [
      { name: 'root', password: 'root' },
      { name, password },
    ]) {
      await call('auth/user/add', user, 5000);
      await call('auth/role/add', { name: user.name }, 5000);
      await call('auth/user/grant', { user: user.name, role: user.name }, 5000);
    }
    await call('auth/role/grant', { name, perm }, 5000);
    await call('auth/enable', {}, 5000);
    return etcdGateway({ endpoints: urls, tls: {}, user: { name: 'root', password: 'root' } });
  }
  async function close() {
    await kill();
    for (const { release } of ports) release();
    rmSync(folder, { recursive: true, force: true });
  }
  await start().catch((error) => close().then(() => Promise.reject(error)));
  return { urls, cert, key, call, revision, start, kill, enableAuth, close };
}
