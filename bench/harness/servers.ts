import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { cpuSeconds, endedChildrenSeconds } from './usage.ts';

export const loopback = '127.0.0.1';

/** Far longer than any contender takes to form a cluster on a busy machine. */
const startMs = 30_000;
/** Enough of a server's last output to say why it died. */
const keptOutputCharacters = 4000;

/** The processes of one contender. They share their client's process group, which is killed whole after a trial. */
export class Servers {
  /** Empty at the start, and removed after the trial. */
  readonly folder: string;
  readonly #processes = new Set<ChildProcess>();
  readonly #onDeath: (reason: string) => void;

  constructor(folder: string, onDeath: (reason: string) => void) {
    this.folder = folder;
    this.#onDeath = onDeath;
  }

  start(command: string, args: readonly (string | number)[], env: NodeJS.ProcessEnv = {}): ChildProcess {
    const server = spawn(command, args.map(String), { cwd: this.folder, env: { ...process.env, ...env } });
    const lastOutput = lastOutputOf(server.stdout, server.stderr);
    server.on('error', (error) => this.#onDeath(error.message));
    server.on('close', (code, signal) => {
      if (this.#processes.has(server)) this.#onDeath(`a server ended with ${signal ?? code}:\n${lastOutput()}`);
    });
    this.#processes.add(server);
    return server;
  }

  /** Ends a server on purpose, which does not fail the trial. */
  async stop(server: ChildProcess, signal: NodeJS.Signals): Promise<void> {
    this.#processes.delete(server);
    server.kill(signal);
    await once(server, 'exit');
  }

  /** For a process that has no trial to clean up after it. */
  killAll(): void {
    for (const server of this.#processes) server.kill('SIGKILL');
  }

  /** User and system time so far, of every thread of the servers, of this process and of the commands that it ran. */
  cpuMicros(): number {
    const { user, system } = process.cpuUsage();
    return [...this.#processes].reduce(
      (sum, { pid }) => sum + cpuSeconds(pid!) * 1e6,
      user + system + endedChildrenSeconds() * 1e6,
    );
  }
}

/** Reads the streams, and keeps the end of what they gave. */
export function lastOutputOf(...streams: Readable[]): () => string {
  let output = '';
  for (const stream of streams) {
    stream.on('data', (chunk: Buffer) => {
      output = (output + chunk).slice(-keptOutputCharacters);
    });
  }
  return () => output;
}

/** Rejects unless something listens on the port. */
export async function knock(port: number): Promise<void> {
  const socket = connect(port, loopback);
  await once(socket, 'connect');
  socket.destroy();
}

/** All are held until the last is found, so no two are the same. */
export async function freePorts(count: number): Promise<number[]> {
  const holders = Array.from({ length: count }, () => createServer().listen(0, loopback));
  await Promise.all(holders.map((holder) => once(holder, 'listening')));
  const ports = holders.map((holder) => (holder.address() as AddressInfo).port);
  await Promise.all(holders.map((holder) => once(holder.close(), 'close')));
  return ports;
}

/** Tries until `attempt` neither throws nor gives `false`. */
export async function until<Value>(
  what: string,
  attempt: () => Promise<Value | false>,
  { patienceMs = startMs, pollMs = 50 } = {},
): Promise<Value> {
  const deadlineMs = performance.now() + patienceMs;
  let lastFailure = '';
  while (performance.now() < deadlineMs) {
    try {
      const value = await attempt();
      if (value !== false) return value;
    } catch (thrown) {
      lastFailure = ` (${thrown})`;
    }
    await sleep(pollMs);
  }
  throw new Error(`gave up waiting for ${what}${lastFailure}`);
}
