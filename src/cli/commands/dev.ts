import { type Command, Option } from 'commander';
import { logLevels } from '../../node/log.ts';
import { defaultAddress } from '../../wire/address.ts';
import { dashboardLink } from '../../wire/pass.ts';
import { loadSecret } from '../../wire/secret.ts';
import { newToken } from '../../wire/token.ts';
import { acceptLossFlag, appArgument, httpOriginFlag, secretFileFlag } from '../common-flags.ts';
import { wholeNumber } from '../flags.ts';
import { addFoundingFlags, settingsOf } from '../founding-flags.ts';
import { ifFree } from '../local/free-ports.ts';
import { LocalCluster } from '../local/local-cluster.ts';
import { Scratch } from '../local/scratch.ts';
import { portsFrom, processesMax, reachable, siblingsOf } from '../local/siblings.ts';
import { counted, note } from '../output.ts';
import type { PlainOptions } from '../serve.ts';
import { WatchedApp } from '../watched-app.ts';

interface DevFlags extends PlainOptions {
  readonly listen: string;
  readonly nodes: number;
}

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
    .addOption(httpOriginFlag())
    .option('--nodes <n>', 'how many nodes to start, on consecutive ports', wholeNumber(1, processesMax), 1)
    .option('--data <dir>', 'keep the state here, for the next time; by default it is removed at the end')
    .addOption(acceptLossFlag())
    .addOption(secretFileFlag())
    .addOption(new Option('--log-level <level>', 'what the nodes log on stderr').choices(logLevels).default('info'));
  addFoundingFlags(command).action(develop);
}

async function develop(file: string, { nodes: count, http: wanted, httpOrigin, ...options }: DevFlags): Promise<void> {
  settingsOf(options);
  const addresses = portsFrom(options.listen, count);
  // A port that was asked for and is taken is left for the node to complain of.
  const http = (await ifFree(wanted ?? usualHttp)) ?? wanted ?? (await ifFree('127.0.0.1:0'))!;
  const sources = new WatchedApp(file);
  const app = await sources.compile();
  const scratch = options.data === undefined ? new Scratch() : undefined;
  try {
    const nodes = siblingsOf({ ...options, id: 'dev', data: options.data ?? scratch?.folder }, addresses);
    nodes[0] = { ...nodes[0], http, httpOrigin };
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
