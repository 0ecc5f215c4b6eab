import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import type { SlotmeshError } from '../../src/base/errors.ts';
import type { Link } from '../../src/base/world.ts';
import { Keyring } from '../../src/wire/keyring.ts';
import { listen, receiveLinks } from '../../src/wire/listener.ts';
import { compiledProgram } from '../compiled-program.ts';

export const secret = 'the secret of the cluster under test';
export const otherSecret = 'the secret of some other cluster, long';

export const closed = (link: Link) => new Promise<SlotmeshError | undefined>((resolve) => (link.onClose = resolve));

/** The first frame that comes back, or the cause of the close. */
export function ask(link: Link, text = 'hello') {
  link.send(Buffer.from(text));
  return Promise.race([closed(link), new Promise((resolve) => (link.onFrame = (frame) => resolve(`${frame}`)))]);
}

/** Both halves of a listener on this thread. Links echo until a test tells them otherwise. */
export async function echoNode(address = '127.0.0.1:0') {
  const keys = new Keyring([secret]);
  const links = { data: [] as Link[], membership: [] as Link[] };
  const heard: Buffer[] = [];
  const echo = (list: Link[]) => (link: Link) => {
    list.push(link);
    link.onFrame = (frame) => {
      heard.push(frame);
      link.send(frame);
    };
  };
  const receiver = await receiveLinks(keys, echo(links.data));
  onTestFinished(() => receiver.close());
  const listener = await listen({ address, keys, onLink: echo(links.membership), handOver: receiver.handOver });
  onTestFinished(() => listener.close());
  return { address: listener.address, port: Number(listener.address.split(':').at(-1)), keys, links, heard };
}

/** A server that is not a node. */
export async function stranger(onSocket: (socket: net.Socket) => void) {
  const server = net.createServer((socket) => onSocket(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { server, address: `127.0.0.1:${(server.address() as net.AddressInfo).port}` };
}

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'slotmesh-wire-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Runs one of `programs/` to its natural end, and returns the JSON that it printed. A warning fails it. */
export async function runProgram(name: string, args: string[] = [], env: object = {}) {
  const path = compiledProgram(`test/wire/programs/${name}.mjs`);
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ['--pending-deprecation', path, ...args], {
    env: { ...process.env, ...env },
    timeout: 50_000,
    killSignal: 'SIGKILL',
  });
  if (stderr) throw new Error(stderr);
  return JSON.parse(stdout);
}
