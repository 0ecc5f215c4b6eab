// The membership thread: it owns the node's port, runs membership, and watches the main thread.
import { writeSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';
import type { Register } from '../../agreement/register.ts';
import { answerTo, invariant } from '../../base/errors.ts';
import { systemClock, systemRandom } from '../../base/system.ts';
import type { Durable, Link, Log } from '../../base/world.ts';
import type { MembershipObserver } from '../../keeper/contract.ts';
import { Membership } from '../../keeper/membership.ts';
import { openDurable } from '../../storage/durable.ts';
import { splitTopology } from '../../topology/encoding.ts';
import type { Topology } from '../../topology/topology.ts';
import { resolveAll } from '../../wire/address.ts';
import { Keyring } from '../../wire/keyring.ts';
import { type Listener, listen } from '../../wire/listener.ts';
import { tlsNetwork } from '../../wire/network.ts';
import type { EtcdConfig } from '../etcd-options.ts';
import type { Call, Calls, Report, Setup } from './membership-messages.ts';
import { patchOf } from './patch.ts';
import { watch } from './watchdog.ts';

const setup = workerData as Setup;
const keys = new Keyring(setup.secrets);
let listener: Listener | undefined;
let membership: Membership | undefined;
let reported: Topology | undefined;

const report = (message: Report): void => parentPort!.postMessage(message);

const logAt =
  (level: keyof Log) =>
  (fields: object, message: string): void =>
    report({ kind: 'log', level, fields, message });

const log: Log = { debug: logAt('debug'), info: logAt('info'), warn: logAt('warn'), error: logAt('error') };

const relay =
  (name: keyof MembershipObserver) =>
  (value?: unknown): void =>
    report({ kind: 'observed', name, value });

const observer: MembershipObserver = {
  onTopology(topology) {
    report({ kind: 'topology', patch: patchOf(reported, topology) });
    reported = topology;
  },
  onLease: relay('onLease'),
  onStatus: relay('onStatus'),
  onDown: relay('onDown'),
  onRemoved: relay('onRemoved'),
  onFatal: relay('onFatal'),
};

const calls: Calls = {
  async listen() {
    // Until it has joined, this node is to its peers as one that is not running yet, and they try again.
    const onLink = (link: Link): void => (membership ? membership.accept(link) : link.close());
    listener = await listen({ address: setup.listen, keys, onLink, handOver: setup.handOver });
    return listener.address;
  },
  async join({ etcd, ...options }) {
    const register = etcd && (await etcdRegister(etcd));
    const settings = etcd ? { ...options.settings, etcd: etcd.prefix } : options.settings;
    invariant(!membership, 'a membership thread joins once');
    const clock = { ...systemClock, wall: () => systemClock.now() + setup.wallOffset[0]! };
    const world = { clock, random: systemRandom, network: tlsNetwork(keys), log };
    const durable = setup.durablePath === undefined ? memoryDurable() : openDurable(setup.durablePath);
    membership = new Membership(world, durable, { ...options, settings, register, resolve: resolveAll }, observer);
    // Not before: a node that is no member yet holds nobody up, however long its app takes to load.
    watch(systemClock, setup.pulse, setup.stuckMs, onStuck);
    membership.start();
  },
  request: (...args) => joined().request(...args),
  rejoin: (...args) => joined().rejoin(...args),
  served: () => joined().served(),
  witness: (...args) => joined().witness(...args),
  stop: (...args) => joined().stop(...args),
  replaceSecrets: (secrets) => keys.replaceSecrets(secrets),
  close() {
    membership?.close();
    listener?.close();
  },
};

function joined(): Membership {
  invariant(membership, 'a node joins before it asks anything of membership');
  return membership;
}

async function etcdRegister(config: EtcdConfig): Promise<Register> {
  const [{ EtcdRegister }, { etcdGateway }] = await Promise.all([
    import('../../agreement/etcd-register.ts'),
    import('../etcd-gateway.ts'),
  ]);
  return new EtcdRegister(etcdGateway(config), config.prefix, splitTopology);
}

function memoryDurable(): Durable {
  let kept: Buffer | undefined;
  return {
    read: async () => kept,
    async write(bytes) {
      kept = Buffer.from(bytes);
    },
  };
}

function onStuck(awaitBeat: () => void): void {
  const step = setup.embedded ? 'this node is silent until it runs again' : 'ending the process';
  try {
    // A worker's own stderr passes through the main thread.
    writeSync(2, `slotmesh: the main thread has been stuck for ${setup.stuckMs / 1000} s; ${step}\n`);
  } catch {
    // A closed or full stderr must not save the process.
  }
  if (!setup.embedded) process.kill(process.pid, 'SIGKILL');
  // To the others this is a paused node, whose slots they take over. A container's first process gets here too,
  // because it cannot kill itself.
  awaitBeat();
}

parentPort!.on('message', async ({ number, name, args }: Call) => {
  try {
    report({ kind: 'answer', number, value: await Reflect.apply(calls[name], undefined, args) });
  } catch (error) {
    report({ kind: 'failure', number, failure: answerTo(name, error, log) });
  }
});
