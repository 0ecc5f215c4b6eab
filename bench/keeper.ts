// The keeper's load in a simulated cluster of 1,000 nodes. Counts, not times: they are the same on every machine.
import { blankVote } from '../src/agreement/acceptor.ts';
import { hashBytes } from '../src/base/hash.ts';
import { seededRandom, shuffled } from '../src/base/random.ts';
import { silentLog } from '../src/base/world.ts';
import type { Experiment } from '../src/keeper/contract.ts';
import { Ledger } from '../src/keeper/ledger.ts';
import { Membership } from '../src/keeper/membership.ts';
import { replay } from '../src/keeper/waves.ts';
import { movedSlots } from '../src/placement/plan.ts';
import { decodeTopology, encodeTopology } from '../src/topology/encoding.ts';
import { foundTopology, voterOf } from '../src/topology/members.ts';
import { foundingSettings } from '../src/topology/settings.ts';
import { type Identity, isAlive, type Topology } from '../src/topology/topology.ts';
import { Scheduler, SimulatedClock } from '../test/simulator/clock.ts';
import { SimulatedDurable } from '../test/simulator/durable.ts';
import { type Endpoint, SimulatedNetwork } from '../test/simulator/network.ts';

const nodeCount = 1000;
const slots = 16_384;
const windowMs = 10;

interface Node {
  readonly identity: Identity;
  readonly endpoint: Endpoint;
  readonly membership: Membership;
  topology?: Topology;
}

interface Cluster {
  readonly scheduler: Scheduler;
  readonly network: SimulatedNetwork;
  /** The keeper comes first. */
  readonly nodes: readonly Node[];
}

/** Every node would compute the same topology, so the first one's result serves all. */
function sharedTopologies(): Experiment {
  const byChecksum = new Map<number, Topology | undefined>();
  const shared = (checksum: number, make: () => Topology | undefined): Topology | undefined => {
    if (!byChecksum.has(checksum)) byChecksum.set(checksum, make());
    return byChecksum.get(checksum);
  };
  return {
    replay: (topology, changes, checksum) => shared(checksum, () => replay(topology, changes, checksum)),
    decode: (bytes) => shared(hashBytes(bytes), () => decodeTopology(bytes))!,
  };
}

async function start(variation: Experiment): Promise<Cluster> {
  const scheduler = new Scheduler();
  const random = seededRandom(1);
  const network = new SimulatedNetwork(scheduler, random);
  const identities = Array.from({ length: nodeCount }, (_, at): Identity => {
    const id = `n${at}`;
    return { id, incarnation: id, folder: id, copy: id, address: `${id}:7400`, host: id, zone: '', capacity: 1 };
  });
  const voters = [voterOf(identities[0]!)];
  const bytes = encodeTopology(foundTopology('bench', foundingSettings({ slots }), identities, voters));
  const experiment = { ...sharedTopologies(), ...variation };

  const nodes: Node[] = [];
  for (const identity of identities) {
    const clock = new SimulatedClock(scheduler);
    const endpoint = network.attach(identity.address, clock);
    const durable = new SimulatedDurable().open(clock, random);
    if (nodes.length === 0) {
      // The first node starts as it would just after founding, which spares a million probes.
      const accepted = { ballot: blankVote.promised, sequence: 0, value: { bytes, voters } };
      await scheduler.settle(new Ledger(durable, silentLog).saveVote({ ...blankVote, accepted }));
    }
    const options = { identity, join: [voters[0]!.address], settings: {}, experiment };
    const unexpected = (): never => {
      throw new Error(`${identity.id} was put out of the cluster`);
    };
    const membership = new Membership({ clock, network: endpoint, random, log: silentLog }, durable, options, {
      onTopology: (topology) => {
        node.topology = topology;
      },
      onLease: () => {},
      onStatus: () => {},
      onDown: unexpected,
      onRemoved: unexpected,
      onFatal: unexpected,
    });
    const node: Node = { identity, endpoint, membership };
    endpoint.listen('membership', (link) => membership.accept(link));
    nodes.push(node);
  }
  for (const { membership } of nodes) membership.start();
  await scheduler.run(4000);
  return { scheduler, network, nodes };
}

/** The most messages that the keeper sends and receives in any one window, while the work runs. */
async function busiest({ scheduler, network, nodes }: Cluster, work: () => Promise<unknown>): Promise<number> {
  const recentMs: number[] = [];
  let most = 0;
  network.onTraffic = (address) => {
    if (address !== nodes[0]!.identity.address) return;
    recentMs.push(scheduler.nowMs);
    while (recentMs[0]! <= scheduler.nowMs - windowMs) recentMs.shift();
    most = Math.max(most, recentMs.length);
  };
  await work();
  return most;
}

/** Ten seconds with a change of topology in each, halfway between the beats of a fixed schedule. */
async function storm(variation: Experiment): Promise<number> {
  const cluster = await start(variation);
  const { scheduler, nodes } = cluster;
  return busiest(cluster, async () => {
    for (let second = 0; second < 10; second++) {
      await scheduler.run(1000 - ((scheduler.nowMs + 500) % 1000) + 1);
      await scheduler.settle(nodes[0]!.membership.request({ kind: 'capacity', node: `n${second}`, capacity: 2 }));
    }
  });
}

async function loseATenth(): Promise<string> {
  const cluster = await start({});
  const { scheduler, nodes } = cluster;
  const keeper = nodes[0]!;
  const before = keeper.topology!;
  const victims = shuffled(nodes.slice(1), seededRandom(2)).slice(0, nodeCount / 10);
  const survivors = nodes.filter((node) => !victims.includes(node));
  let settledMs = 0;
  const most = await busiest(cluster, async () => {
    for (const { endpoint } of victims) {
      await scheduler.run(60_000 / victims.length);
      endpoint.crash();
    }
    settledMs += await scheduler.until(() => keeper.topology!.plan.rows.length === survivors.length, 60_000);
    settledMs += await scheduler.until(() => survivors.every(({ topology }) => topology === keeper.topology));
  });
  const { plan, members } = keeper.topology!;
  const lost = before.plan.owners.filter((owner) => victims.some(({ identity }) => identity.id === owner)).length;
  const furthest = Math.max(...plan.rows.map((row) => Math.abs(row.slots.length - row.share)));
  return [
    `${victims.length} nodes killed over 60 s; ${members.filter(isAlive).length} are alive`,
    `every survivor has the rebalanced plan ${(settledMs / 1000).toFixed(1)} s after the last death`,
    `${movedSlots(before.plan, plan).length} of ${slots} slots changed planned owner; the dead had ${lost}`,
    `the furthest node is ${furthest.toFixed(2)} slots from its share`,
    `the keeper's busiest ${windowMs} ms: ${most} messages`,
  ].join('\n  ');
}

const atOnce = { waveSize: Number.POSITIVE_INFINITY };
const shipped = await storm({});
console.log(`The keeper's busiest ${windowMs} ms at ${nodeCount} nodes, in messages sent and received`);
console.log(`  random renewals, waves: ${shipped}`);
for (const [name, variation] of [
  ['random renewals, no waves', atOnce],
  ['fixed renewals, waves', { fixedRenewals: true }],
  ['fixed renewals, no waves', { fixedRenewals: true, ...atOnce }],
] as const) {
  const most = await storm(variation);
  console.log(`  ${name}: ${most} (${(most / shipped).toFixed(1)}×)`);
}
console.log(`Losing a tenth of the nodes\n  ${await loseATenth()}`);
