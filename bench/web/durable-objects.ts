import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { WebSocket } from 'ws';
import { pathOf } from '../harness/built.ts';
import { freePorts, knock, loopback, type Servers, until } from '../harness/servers.ts';
import type { Add, Counters } from './counters.ts';

const folder = pathOf('bench/web/workerd');
const platform = `${process.platform}-${process.arch === 'x64' ? '64' : process.arch}`;
/** Run without the package's launcher, so that its CPU is counted. */
const serverPackage = `${folder}/node_modules/@cloudflare/workerd-${platform}`;

export function installWorkerd(): void {
  if (existsSync(serverPackage)) return;
  console.error('installing workerd, about 150 MB');
  execFileSync('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: folder, stdio: ['ignore', 2, 2] });
}

/** One process, with an object and a SQLite file for each key. */
export async function durableObjects(servers: Servers): Promise<Counters> {
  const [port] = await freePorts(1);
  const places = [`--socket-addr=http=${loopback}:${port}`, `--directory-path=disk=${servers.folder}`];
  servers.start(`${serverPackage}/bin/workerd`, ['serve', `${folder}/config.capnp`, ...places]);
  await until('workerd to listen', () => knock(port!));
  const { version } = JSON.parse(readFileSync(`${serverPackage}/package.json`, 'utf8'));
  return {
    software: `Durable Objects, workerd ${version}`,
    open: (key) => open(`ws://${loopback}:${port}/${key}`),
  };
}

/** The least that a caller needs: no token, no timeout and no second try. */
async function open(url: string): Promise<Add> {
  const socket = new WebSocket(url);
  const waiting = new Map<number, (total: number) => void>();
  let lastId = 0;
  socket.on('message', (data) => {
    const { id, total } = JSON.parse(data.toString());
    waiting.get(id)!(total);
    waiting.delete(id);
  });
  socket.on('close', (code) => {
    throw new Error(`workerd has closed a connection with ${code}`);
  });
  await once(socket, 'open');
  return () =>
    new Promise((resolve) => {
      waiting.set(++lastId, resolve);
      socket.send(JSON.stringify({ id: lastId, n: 1 }));
    });
}
