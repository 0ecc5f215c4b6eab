import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { type Client, closeWindows, defineApp } from 'slotmesh';
import { queries } from '../apps/nexmark.ts';
import { namesOf, someOf, wholeNumber } from '../harness/flags.ts';
import { Mesh } from '../harness/mesh.ts';
import { Servers } from '../harness/servers.ts';
import { machine, table } from '../harness/table.ts';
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

/** Three nodes with default settings, which end with this process. */
async function startCluster(): Promise<{ client: Client; servers: Servers }> {
  const servers = new Servers(mkdtempSync(join(tmpdir(), 'slotmesh-nexmark-')), (reason) => {
    console.error(reason);
    process.exit(1);
  });
  process.on('exit', () => {
    servers.killAll();
    rmSync(servers.folder, { recursive: true, force: true, maxRetries: 5 });
  });
  const { client } = await Mesh.found(servers, { app: 'nexmark' });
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
  const lines = results.map(({ query, title, rows, perSecond, perCore, flinkPerCore }) => {
    const beside = flinkPerCore ? [flinkPerCore, `${(perCore / flinkPerCore).toFixed(2)}×`] : ['', ''];
    return [`${query} ${title}`, rows, perSecond.toFixed(0), perCore.toFixed(0), ...beside];
  });
  return table(['query', 'rows checked', 'k events/s', 'k/s per core', 'Flink per core', 'ratio'], lines);
}

export async function run(args: readonly string[]): Promise<void> {
  const {
    only = namesOf(queries),
    events,
    seed,
    json,
  } = new Command('npm run bench -- nexmark')
    .description('Runs Nexmark queries 0 to 8 on three nodes with default settings, and checks every answer.')
    .option('--only <queries>', 'such as q4,q5', someOf(namesOf(queries)))
    .option('--events <n>', 'events for each query', wholeNumber, 500_000)
    .option('--seed <n>', "the generator's seed", wholeNumber, 1)
    .option('--json', 'print the results as JSON')
    .parse(args, { from: 'user' })
    .opts<{ only?: string[]; events: number; seed: number; json?: true }>();
  const { client, servers } = await startCluster();
  const results: Figures[] = [];
  for (const query of queries.filter(({ name }) => only.includes(name))) {
    console.error(`${query.name}: ${query.title}`);
    results.push(await measure(client, servers, query, events, seed));
  }
  await client.close();
  const caveat =
    "Flink's are its published figures, for scale only: other hardware, and no event is copied or acknowledged.";
  if (json) console.log(JSON.stringify({ machine, events, seed, results }));
  else console.log(`${machine}; ${events} events a query\n${tableOf(results)}\n${caveat}`);
}
