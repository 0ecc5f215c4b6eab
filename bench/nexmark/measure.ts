import type { ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Table from 'cli-table3';
import { Command, InvalidArgumentError } from 'commander';
import { type Client, closeWindows, connect, defineApp } from 'slotmesh';
import { nodeCount } from '../harness/contender.ts';
import { freePorts, loopback, Servers, until } from '../harness/servers.ts';
import { queries } from './app.ts';
import { generate } from './generator.ts';
import { checkAnswer, plainAnswer } from './plain.ts';
import type { Query } from './query.ts';

/** Flink's published thousands of events per second per core. It cannot run q6. */
const flink: Record<string, number> = { q0: 155, q1: 158, q2: 175, q3: 152, q4: 34, q5: 22, q7: 12, q8: 146 };

/** Rates are in thousands of events a second. */
interface Figures {
  readonly query: string;
  readonly title: string;
  readonly rows: number;
  readonly perSecond: number;
  readonly perCore: number;
  readonly flinkPerCore: number | undefined;
}

const pathOf = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

function knownQueries(list: string): Query[] {
  const chosen = queries.filter(({ name }) => list.split(',').includes(name));
  if (chosen.length !== list.split(',').length) throw new InvalidArgumentError('Choose from q0 to q8.');
  return chosen;
}

/** Three nodes with default settings, which end with this process. */
async function startCluster(): Promise<{ client: Client; servers: Servers }> {
  const servers = new Servers(mkdtempSync(join(tmpdir(), 'slotmesh-nexmark-')), (reason) => {
    console.error(reason);
    process.exit(1);
  });
  const nodes: ChildProcess[] = [];
  process.on('exit', () => {
    for (const node of nodes) node.kill('SIGKILL');
    rmSync(servers.folder, { recursive: true, force: true, maxRetries: 5 });
  });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));
  const secret = randomBytes(32).toString('hex');
  const addresses = (await freePorts(nodeCount)).map((port) => `${loopback}:${port}`);
  for (const [index, address] of addresses.entries()) {
    const flags = [
      '--id',
      `node-${index}`,
      '--listen',
      address,
      '--data',
      `node-${index}`,
      '--join',
      addresses.join(),
      '--expect',
      nodeCount,
    ];
    const command = [pathOf('../../dist/cli/main.js'), 'node', pathOf('app.ts'), ...flags];
    nodes.push(servers.start(process.execPath, command, { SLOTMESH_SECRET: secret }));
  }
  const client = await until('a node to answer', () => connect(addresses, { secret }));
  await until('a healthy cluster', async () => (await client.status()).healthy);
  return { client, servers };
}

/** The time and the CPU run from making the first event to committing the last result. */
async function measure(client: Client, servers: Servers, query: Query, events: number, seed: number): Promise<Figures> {
  const { name, title, input } = query;
  const [startMs, startMicros] = [performance.now(), servers.cpuMicros()];
  await client.sendAll(input, generate(events, seed));
  await closeWindows(client, defineApp(query));
  const [wallMs, cpuMs] = [performance.now() - startMs, (servers.cpuMicros() - startMicros) / 1000];
  const rows = await checkAnswer(name, query.answer(client), plainAnswer(name, [...generate(events, seed)]));
  return { query: name, title, rows, perSecond: events / wallMs, perCore: events / cpuMs, flinkPerCore: flink[name] };
}

function tableOf(results: readonly Figures[]): string {
  const table = new Table({
    head: ['query', 'rows checked', 'k events/s', 'k/s per core', 'Flink per core', 'ratio'],
    colAligns: ['left', 'right', 'right', 'right', 'right', 'right'],
    style: { head: [], border: [], compact: true },
  });
  for (const { query, title, rows, perSecond, perCore, flinkPerCore } of results) {
    const beside = flinkPerCore ? [flinkPerCore, `${(perCore / flinkPerCore).toFixed(2)}×`] : ['', ''];
    table.push([`${query} ${title}`, rows, perSecond.toFixed(0), perCore.toFixed(0), ...beside]);
  }
  return table.toString();
}

export async function run(args: readonly string[]): Promise<void> {
  const {
    only = queries,
    events,
    seed,
    json,
  } = new Command('npm run bench -- nexmark')
    .description('Runs Nexmark queries 0 to 8 on three nodes with default settings, and checks every answer.')
    .option('--only <queries>', 'such as q4,q5', knownQueries)
    .option('--events <n>', 'events for each query', wholeNumber, 500_000)
    .option('--seed <n>', "the generator's seed", wholeNumber, 1)
    .option('--json', 'print the results as JSON')
    .parse(args, { from: 'user' })
    .opts<{ only?: Query[]; events: number; seed: number; json?: true }>();
  const { client, servers } = await startCluster();
  const results: Figures[] = [];
  for (const query of only) {
    console.error(`${query.name}: ${query.title}`);
    results.push(await measure(client, servers, query, events, seed));
  }
  await client.close();
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`;
  const caveat =
    "Flink's are its published figures, for scale only: other hardware, and no event is copied or acknowledged.";
  if (json) console.log(JSON.stringify({ machine, events, seed, results }));
  else console.log(`${machine}; ${events} events a query\n${tableOf(results)}\n${caveat}`);
}
