// Real servers on loopback, each in a temporary folder.
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { reservePort } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';

/** It needs percent-encoding, and must never be printed. */
export const password = 'hunter2/x';
const login = encodeURIComponent(password);

const versions = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : [];
const folders = [
  ...process.env.PATH.split(delimiter),
  '/usr/sbin',
  ...versions.map((v) => `/usr/lib/postgresql/${v}/bin`),
];
const pathOf = (program) => folders.map((folder) => join(folder, program)).find(existsSync);

/** Whether to skip the tests that need a program. CI skips nothing. */
export function lacks(program) {
  if (pathOf(program) || process.env.CI) return false;
  console.warn(`${program} is not installed, so the tests that need it are skipped`);
  return true;
}

let pemFolder: string | undefined;

/** One self-signed certificate for 127.0.0.1 and the user `certified`. It is its own authority, and both ends use it. */
export function certificates() {
  if (!pemFolder) {
    pemFolder = mkdtempSync(join(process.env.TEST_RUN_FOLDER!, 'pem-'));
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=certified';
    const files = '-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert';
    execFileSync('openssl', `${request} ${files}`.split(' '), { cwd: pemFolder, stdio: 'ignore' });
  }
  return { tlsCa: join(pemFolder, 'cert'), tlsCert: join(pemFolder, 'cert'), tlsKey: join(pemFolder, 'key') };
}

export type Server = Awaited<ReturnType<typeof server>>;

/** `prepare` gives the server's URL, its arguments, its words when ready, and any files for its folder. */
async function server(program, prepare, user = {}) {
  if (!pathOf(program)) throw new Error(`${program} is not installed`);
  const folder = mkdtempSync(join(tmpdir(), `slotmesh-${program}-`));
  if (user.uid) chownSync(folder, user.uid, user.gid);
  const { port, release } = await reservePort();
  const { url, args, ready, files = {}, signal = 'SIGKILL' } = prepare(folder, port);
  for (const [name, text] of Object.entries(files)) {
    writeFileSync(join(folder, name), text, { mode: 0o600 });
    if (user.uid) chownSync(join(folder, name), user.uid, user.gid);
  }
  let child: ChildProcess;
  const made = {
    url,
    port,
    async start() {
      let output = '';
      child = spawn(pathOf(program), args.map(String), { cwd: folder, ...user });
      for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
      await until(`${program} to start`, () => output.includes(ready) || Promise.reject(output));
    },
    signal: (name) => void child.kill(name),
    async crash(by = signal) {
      if (child.kill(by)) await once(child, 'exit');
    },
    async close() {
      await made.crash();
      release();
      rmSync(folder, { recursive: true, force: true });
    },
  };
  await made.start();
  return made;
}

/** With `secure`, it takes only TLS, and asks for a client certificate. */
export function redisServer({ secure = false, flags = [] } = {}) {
  const ports = (port) => {
    if (!secure) return ['--port', port];
    const { tlsCa, tlsCert, tlsKey } = certificates();
    return [
      '--port',
      0,
      '--tls-port',
      port,
      '--tls-ca-cert-file',
      tlsCa,
      '--tls-cert-file',
      tlsCert,
      '--tls-key-file',
      tlsKey,
    ];
  };
  return server('redis-server', (_, port) => ({
    url: `${secure ? 'rediss' : 'redis'}://:${login}@127.0.0.1:${port}`,
    args: ['--bind', '127.0.0.1', ...ports(port), '--requirepass', password, '--appendonly', 'yes', ...flags],
    ready: 'Ready to accept',
  }));
}

/** `config` is more of its configuration file, and `users` more entries of its list of users. */
export function natsServer({ config = '', users = '' } = {}) {
  const authorization = `authorization { users: [{ user: me, password: "${password}" }, ${users}] }`;
  return server('nats-server', (folder, port) => ({
    url: `nats://me:${login}@127.0.0.1:${port}`,
    args: ['-a', '127.0.0.1', '-p', port, '-js', '-sd', folder, '-c', 'conf'],
    files: { conf: `${authorization}\n${config}` },
    ready: 'Server is ready',
  }));
}

/** PostgreSQL and PgBouncer refuse to run as root. */
function unprivileged() {
  const idOf = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  return process.getuid?.() === 0 ? { uid: idOf('-u'), gid: idOf('-g') } : {};
}

/** It offers TLS. The role `certified` logs in by certificate, and all others by password. */
export function postgresServer() {
  const user = unprivileged();
  const { tlsCert, tlsKey } = certificates();
  const prepare = (folder, port) => {
    writeFileSync(join(folder, 'password'), password);
    const flags = '-D data -U me --pwfile password -A trust -E UTF8 --no-locale --no-sync';
    execFileSync(pathOf('initdb'), flags.split(' '), { cwd: folder, ...user });
    const tls = ['--ssl=on', '--ssl_ca_file=cert', '--ssl_cert_file=cert', '--ssl_key_file=key'];
    return {
      url: `postgres://me:${login}@127.0.0.1:${port}/postgres`,
      args: ['-D', 'data', '-h', '127.0.0.1', '-p', port, '-k', '', '-F', ...tls],
      files: {
        'data/cert': readFileSync(tlsCert),
        'data/key': readFileSync(tlsKey),
        'data/pg_hba.conf': 'hostssl all certified 127.0.0.1/32 cert\nhost all all 127.0.0.1/32 scram-sha-256\n',
      },
      ready: 'ready to accept',
      // Ends its children too, with no checkpoint, so that the next start recovers as after a crash.
      signal: 'SIGQUIT',
    };
  };
  return server('postgres', prepare, user);
}

export function pgbouncer(database: Server) {
  const prepare = (_, port) => ({
    url: `postgres://me:${login}@127.0.0.1:${port}/postgres`,
    args: ['conf'],
    files: {
      users: `"me" "${password}"\n`,
      conf: [
        '[databases]',
        `postgres = host=127.0.0.1 port=${database.port}`,
        '[pgbouncer]',
        'listen_addr = 127.0.0.1',
        `listen_port = ${port}`,
        'unix_socket_dir =',
        'auth_file = users',
        'pool_mode = transaction',
      ].join('\n'),
    },
    ready: 'process up',
  });
  return server('pgbouncer', prepare, unprivileged());
}
