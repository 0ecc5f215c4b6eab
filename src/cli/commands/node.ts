import { type Command, Option } from 'commander';
import { type CompiledApp, compileApp } from '../../node/deploy/compile-app.ts';
import { logLevels } from '../../node/log.ts';
import { parseCapacity } from '../../placement/capacity.ts';
import { defaultAddress } from '../../wire/address.ts';
import { acceptLossFlag, appArgument, httpOriginFlag, secretFileFlag } from '../common-flags.ts';
import { exitNow, exitStatus, onStopSignal } from '../exit.ts';
import { labels, list, wholeNumber } from '../flags.ts';
import { addFoundingFlags, settingsOf } from '../founding-flags.ts';
import { LocalCluster } from '../local/local-cluster.ts';
import { portsFrom, processesMax, siblingsOf } from '../local/siblings.ts';
import type { PlainOptions } from '../serve.ts';

/** Each flag is named as its option in `NodeOptions`, and so reaches the node with no more code. */
export function define(command: Command): void {
  command
    .description(
      'Runs a node. With an empty data folder and no --join it founds a cluster; the same command line restarts it. ' +
        'SIGTERM hands its slots over.',
    )
    .addArgument(appArgument('[app]'))
    .addOption(acceptLossFlag())
    .option('--id <name>', "the node's name (the one in its folder, or else the machine's name and the port)")
    .option('--listen <host:port>', 'where nodes and clients connect', defaultAddress)
    .option('--advertise <host:port>', 'where others reach it, if not at --listen')
    .option('--data <dir>', 'its data folder (.slotmesh/ID)')
    .option('--join <addr,...>', 'nodes of the cluster to join', list)
    .option('--expect <n>', 'found a cluster once this many of the --join nodes have met', wholeNumber(1))
    .option('--capacity <n|auto|measure>', 'its weight in the sharing of slots; 0 holds none (auto)', parseCapacity)
    .option('--http <host:port>', 'serve the HTTP gateway, metrics and the dashboard there')
    .option('--http-cert <file>', 'with --http-key, PEM files that make it HTTPS')
    .option('--http-key <file>', "the certificate's private key")
    .addOption(httpOriginFlag())
    .option('--subject-rate <n>', "the calls a second that one subject's grants may make here (1000)", wholeNumber(1))
    .option('--zone <name>', "a slot's copies go to different zones")
    .option('--no-balance', 'swap no hot slots for cold ones, anywhere in the cluster, while this node runs')
    .option('--label <key=value>', 'for find; may be repeated', labels)
    .option('--service <name>', 'for find; may be repeated', list)
    .option('--processes <n>', 'run this many nodes, on consecutive ports', wholeNumber(1, processesMax))
    .option('--stuck-ms <ms>', 'end the process once a handler has kept its thread this long (20000)', wholeNumber(1))
    .option(
      '--state-memory-mb <mb>',
      'memory for state; past it, the least used is read from disk (160 to 1024, by what the node may use)',
      wholeNumber(1),
    )
    .option('--etcd <url,...>', 'keep the topology in etcd, in place of voters among the nodes', list)
    .option('--etcd-prefix <path>', "where this cluster's keys are; each cluster needs its own (/slotmesh)")
    .option('--etcd-ca <file>', "the authority that signed etcd's certificates")
    .option('--etcd-cert <file>', 'a client certificate for etcd')
    .option('--etcd-key <file>', "that certificate's key")
    .option('--etcd-user <name>', 'for an etcd with auth enabled; its password is in SLOTMESH_ETCD_PASSWORD, or a file')
    .option('--etcd-password-file <file>', "the file with that user's password")
    .option('--tracing', 'run each event in an OpenTelemetry span; load an SDK with node --import')
    .addOption(secretFileFlag())
    .addOption(new Option('--log-level <level>', 'what is logged on stderr (info)').choices(logLevels));
  addFoundingFlags(command).action(runNode);
}

async function runNode(file: string | undefined, options: PlainOptions): Promise<void> {
  settingsOf(options, { isJoining: options.join !== undefined });
  const { processes = 1 } = options;
  await (processes > 1 ? runSeveral(file, options, processes) : runOne(file, options));
}

async function runOne(file: string | undefined, options: PlainOptions): Promise<void> {
  const stopping = new AbortController();
  onStopSignal((_, earlier) => (earlier === 0 ? stopping.abort() : exitNow(exitStatus.failure)));
  const [app, { serve }] = await Promise.all([compiled(file), import('../serve.ts')]);
  await serve({ options, app, stop: stopping.signal, staysUp: true });
}

async function runSeveral(file: string | undefined, options: PlainOptions, count: number): Promise<void> {
  const addresses = portsFrom(options.listen ?? defaultAddress, count);
  const nodes = siblingsOf(options, addresses);
  const cluster = new LocalCluster(nodes, await compiled(file), {
    reservesStdout: false,
    restarts: true,
    staysUp: true,
  });
  await cluster.untilStopped();
}

async function compiled(file: string | undefined): Promise<CompiledApp | undefined> {
  return file === undefined ? undefined : compileApp(file);
}
