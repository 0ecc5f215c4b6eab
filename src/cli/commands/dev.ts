import { type FSWatcher, watch } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Command, Option } from 'commander';
import { messageOf } from '../../base/errors.ts';
import { type CompiledApp, compileApp } from '../../node/compile-app.ts';
import { logLevels } from '../../node/log.ts';
import { defaultAddress } from '../../wire/address.ts';
import { dashboardLink } from '../../wire/pass.ts';
import { loadSecret } from '../../wire/secret.ts';
import { newToken } from '../../wire/token.ts';
import { appArgument, secretFileFlag } from '../common-flags.ts';
import { wholeNumber } from '../flags.ts';
import { addFoundingFlags, settingsOf } from '../founding-flags.ts';
import { LocalCluster } from '../local/local-cluster.ts';
import { Scratch } from '../local/scratch.ts';
import { ifFree, portsFrom, processesMax, reachable, siblingsOf } from '../local/siblings.ts';
import { counted, note } from '../output.ts';
import type { PlainOptions } from '../serve.ts';

interface DevFlags extends PlainOptions {
  readonly listen: string;
  readonly nodes: number;
}

/** An editor saves in several steps, which are one change. */
const quietMs = 50;
const usualHttp = '127.0.0.1:8400';

export function define(command: Command): void {
  command
    .description(
      'Runs an app on a local cluster. When the app or a file that it imports is saved, the nodes take the new code ' +
        'and keep their state.',
    )
    .addArgument(appArgument())
    .option('--listen <host:port>', "the first node's address", defaultAddress)
    .option('--http <host:port>', `the dashboard and the HTTP gateway (${usualHttp}, or else any free port)`)
    .option('--nodes <n>', 'how many nodes to start, on consecutive ports', wholeNumber(1, processesMax), 1)
    .option('--data <dir>', 'keep the state here, for the next time; by default it is removed at the end')
    .addOption(secretFileFlag())
    .addOption(new Option('--log-level <level>', 'what the nodes log on stderr').choices(logLevels).default('info'));
  addFoundingFlags(command).action(develop);
}

async function develop(file: string, { nodes: count, http: wanted, ...options }: DevFlags): Promise<void> {
  settingsOf(options);
  const addresses = portsFrom(options.listen, count);
  // A port that was asked for and is taken is left for the node to complain of.
  const http = (await ifFree(wanted ?? usualHttp)) ?? wanted ?? (await ifFree('127.0.0.1:0'))!;
  const sources = new WatchedApp(file);
  const app = await sources.compile();
  const scratch = options.data === undefined ? new Scratch() : undefined;
  try {
    const nodes = siblingsOf({ ...options, id: 'dev', data: options.data ?? scratch?.folder }, addresses);
    nodes[0] = { ...nodes[0], http };
    const cluster = new LocalCluster(nodes, app, { reservesStdout: false, restarts: true, onSpawn: scratch?.adopt });
    const announce = (): void => {
      note(`${file} is running on ${counted(count, 'node')} at ${addresses[0]}; save to reload, Ctrl-C to stop`);
      note(`dashboard: ${dashboardLink(`http://${reachable(http)}`, newToken(loadSecret(options)))}`);
      sources.follow((changed) => cluster.reload(changed));
    };
    // If the nodes end before they have joined, that is told of below.
    cluster.joined.then(announce, () => {});
    await cluster.untilStopped();
  } finally {
    await scratch?.remove();
  }
}

/** An app's files. Their folders are watched, since many editors save by replacing the file. */
class WatchedApp {
  readonly #file: string;
  readonly #paths = new Set<string>();
  readonly #watchers = new Map<string, FSWatcher>();
  #timer: NodeJS.Timeout | undefined;
  #isBroken = false;
  #load!: (app: CompiledApp) => Promise<void>;
  #begin!: () => void;
  /** Reloads take turns, and the first waits for `follow`. */
  #turn = new Promise<void>((resolve) => {
    this.#begin = resolve;
  });

  constructor(file: string) {
    this.#file = file;
  }

  compile(): Promise<CompiledApp> {
    return compileApp(this.#file, (path) => this.#watch(path));
  }

  follow(load: (app: CompiledApp) => Promise<void>): void {
    this.#load = load;
    this.#begin();
  }

  #watch(path: string): void {
    this.#paths.add(path);
    const folder = dirname(path);
    if (this.#watchers.has(folder)) return;
    const watcher = watch(folder, (_, name) => this.#changed(join(folder, name ?? '')));
    this.#watchers.set(
      folder,
      watcher.on('error', () => this.#watchers.delete(folder)),
    );
  }

  #changed(path: string): void {
    // What mends a broken app may be a file that it could not import.
    if (!this.#paths.has(path) && !(this.#isBroken && /\.([cm]?[jt]s|json)$/.test(path))) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#turn = this.#turn.then(() => this.#reload());
    }, quietMs);
  }

  async #reload(): Promise<void> {
    try {
      await this.#load(await this.compile());
      this.#isBroken = false;
      note(`reloaded ${this.#file}`);
    } catch (error) {
      this.#isBroken = true;
      note(`slotmesh: ${messageOf(error)}; the old code runs on`);
    }
  }
}
