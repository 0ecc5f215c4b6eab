import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { commandFile } from '../cluster/harness/node-process.ts';
import { reservePort } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';

export { Cluster } from '../cluster/harness/cluster.ts';
export { until };

export const setup = { app: fileURLToPath(new URL('apps/ledger.ts', import.meta.url)), flags: ['--slots', 16] };
/** It needs percent-encoding, and must never be printed. */
export const password = 'hunter2/x';
const login = encodeURIComponent(password);

export const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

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

export type Server = Awaited<ReturnType<typeof server>>;

/** A server on loopback, in a temporary folder. `prepare` gives its URL, its arguments and its words when ready. */
async function server(program, prepare, user = {}) {
  if (!pathOf(program)) throw new Error(`${program} is not installed`);
  const folder = mkdtempSync(join(tmpdir(), `slotmesh-${program}-`));
  if (user.uid) chownSync(folder, user.uid, user.gid);
  const { port, release } = await reservePort();
  const { url, args, ready, signal = 'SIGKILL' } = prepare(folder, port);
  let child: ChildProcess;
  const made = {
    url,
    async start() {
      let output = '';
      child = spawn(pathOf(program), args.map(String), { cwd: folder, ...user });
      for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
      await until(`${program} to start`, () => output.includes(ready) || Promise.reject(output));
    },
    async crash() {
      if (child.kill(signal)) await once(child, 'exit');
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

export const redisServer = () =>
  server('redis-server', (_, port) => ({
    url: `redis://:${login}@127.0.0.1:${port}`,
    args: ['--bind', '127.0.0.1', '--port', port, '--requirepass', password, '--appendonly', 'yes'],
    ready: 'Ready to accept',
  }));

export const natsServer = () =>
  server('nats-server', (folder, port) => ({
    url: `nats://me:${login}@127.0.0.1:${port}`,
    args: ['-a', '127.0.0.1', '-p', port, '-js', '-sd', folder, '--user', 'me', '--pass', password],
    ready: 'Server is ready',
  }));

export function postgresServer() {
  // PostgreSQL refuses to run as root.
  const idOf = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  const user = process.getuid?.() === 0 ? { uid: idOf('-u'), gid: idOf('-g') } : {};
  const prepare = (folder, port) => {
    execFileSync(
      pathOf('initdb'),
      ['-D', 'data', '-U', 'me', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'],
      { cwd: folder, ...user },
    );
    return {
      url: `postgres://me:${login}@127.0.0.1:${port}/postgres`,
      args: ['-D', 'data', '-h', '127.0.0.1', '-p', port, '-k', '', '-F'],
      ready: 'ready to accept',
      // Ends its children too, with no checkpoint, so that the next start recovers as after a crash.
      signal: 'SIGQUIT',
    };
  };
  return server('postgres', prepare, user);
}

/** A `slotmesh` command that runs until it is killed. */
export function background(cluster, ...args) {
  const env = { ...process.env, SLOTMESH_SECRET: cluster.secret };
  const addresses = cluster.nodes.map(({ address }) => address).join();
  const child = spawn(process.execPath, [commandFile, ...args, '--cluster', addresses], { env });
  const exited = once(child, 'exit');
  const made = {
    stderr: '',
    async kill(signal = 'SIGKILL') {
      child.kill(signal);
      return (await exited)[0];
    },
  };
  child.stderr.on('data', (text) => (made.stderr += text));
  cluster.onClose(() => made.kill());
  return made;
}

/** A connector's log that keeps its messages. */
export function keptLog() {
  const lines = [];
  const keep = (_, message) => lines.push(message);
  return { lines, info: keep, warn: keep };
}
