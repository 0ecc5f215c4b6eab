import { ok } from 'node:assert';
import { shuffled } from '../../src/base/random.ts';
import type { Client } from '../../src/index.ts';
import { marksIn } from '../../src/replication/marks.ts';
import { memberOf } from '../../src/topology/topology.ts';
import type { SimulatedCluster } from '../simulator/cluster.ts';
import { copyOf, emptyFolder, hang, type SimulatedFolder } from '../simulator/folder.ts';
import type { Machine } from '../simulator/machine.ts';

/** Each lasts up to about this long: some end before anybody notices, and some outlast every lease. */
const faultMaxMs = 2500;
/** Long enough for a node to step out, and within an operator's patience. */
const hangMaxMs = 7000;
const machinesMax = 6;
/** How long an operator waits for a healthy cluster before doing without a change. */
const patienceMs = 8000;
const dayMs = 86_400_000;

/** All that can go wrong. Faults overlap freely, except that no slot ever loses its last copy for good. */
export class Faults {
  readonly #cluster: SimulatedCluster;
  readonly #operator: Client;
  readonly #leaving = new Set<Machine>();
  #hasLostData = false;
  #hasWrongClock = false;
  #isCalm = false;

  constructor(cluster: SimulatedCluster, operator: Client) {
    this.#cluster = cluster;
    this.#operator = operator;
  }

  readonly kinds: Record<string, (machine: Machine) => void> = {
    kill: (machine) => this.#outage([machine], () => machine.kill()),
    'power cut': (machine) => this.#outage([machine], () => machine.cutPower()),
    'kill all': () => this.#outage(this.#cluster.running, (machine) => machine.kill()),
    'power cut for all': () => this.#outage(this.#cluster.running, (machine) => machine.cutPower()),
    restart: (machine) => void machine.stop().then(() => this.#later(() => this.#start(machine))),
    pause: ({ clock }) => {
      clock.pause();
      this.#later(() => clock.resume());
    },
    partition: () => {
      const all = shuffled(this.#addresses(), this.#cluster.random);
      const split = 1 + this.#below(all.length - 1);
      this.#cut(all.slice(0, split), all.slice(split), true);
    },
    isolation: ({ address }) =>
      this.#cut(
        [address],
        this.#cluster.machines.map((it) => it.address).filter((it) => it !== address),
        true,
      ),
    'one-way partition': ({ address }) => {
      const others = this.#addresses().filter((other) => other !== address);
      if (this.#below(2) === 0) this.#cut([address], others, false);
      else this.#cut(others, [address], false);
    },
    'two cannot talk': ({ address }) =>
      this.#cut(
        [address],
        [this.#pick().address].filter((it) => it !== address),
        true,
      ),
    'rejecting firewall': (machine) => {
      this.#cluster.reject(machine);
      this.#later(() => this.#cluster.network.heal());
    },
    'reset links': ({ endpoint }) => endpoint.resetLinks(),
    'lossy network': () => {
      const { weather } = this.#cluster.network;
      Object.assign(weather, { loss: 0.02, delayMaxMs: 1 + this.#below(30) });
      this.#later(() => Object.assign(weather, { loss: 0, delayMaxMs: 0.5 }));
    },
    'wrong clock': ({ clock }) => {
      // One at a time: clocks that are wrong together are the cluster's time.
      if (this.#hasWrongClock) return;
      this.#hasWrongClock = true;
      const byMs = this.#below(3) === 0 ? -2 * dayMs : 2 * dayMs;
      clock.jumpWall(byMs);
      this.#later(() => {
        clock.jumpWall(-byMs);
        this.#hasWrongClock = false;
      });
    },
    'slow disk': ({ disk }) => {
      disk.syncMs = 200;
      this.#later(() => Object.assign(disk, { syncMs: 2 }));
    },
    'hung disk': ({ folder }) => {
      const end = hang(folder, this.#below(4) === 0 ? 'store' : 'all');
      this.#later(end, this.#below(hangMaxMs));
    },
    'full disk': ({ disk }) => {
      disk[this.#below(3) === 0 ? 'failsSyncs' : 'isFull'] = true;
      this.#later(() => Object.assign(disk, { isFull: false, failsSyncs: false }));
    },
    'damaged file': (machine) => this.#damage(machine),
    'emptied folder': (machine) => this.#operate(() => this.#empty(machine)),
    'older folder': (machine) => this.#operate(() => this.#putBackStopped(machine)),
    'older folder of a running node': (machine) => this.#operate(() => this.#putBackRunning(machine)),
    'renamed node': (machine) => this.#operate(() => this.#rename(machine)),
    'node without the app': () => {
      const { machines, latest } = this.#cluster;
      if (machines.length < machinesMax && latest!.members[0]!.hasOwnApp) this.#cluster.add({ hasOwnApp: false });
    },
    join: () => {
      if (this.#cluster.machines.length < machinesMax) this.#cluster.add({ capacity: 1 + this.#below(2) });
    },
    leave: (machine) => {
      if (this.#cluster.machines.length - this.#leaving.size <= 3) return;
      this.#leaving.add(machine);
      this.#operator.admin.command({ kind: 'leave', node: machine.id }).catch(() => {});
    },
    capacity: ({ id }) =>
      void this.#operator.admin.command({ kind: 'capacity', node: id, capacity: 1 + this.#below(4) }).catch(() => {}),
  };

  /** Returns its name. */
  strike(names: readonly string[] = Object.keys(this.kinds)): string | undefined {
    const name = names[this.#below(names.length)]!;
    const machine = this.#pick();
    if (!machine.isRunning || this.#isCalm) return undefined;
    this.#cluster.trace?.(`FAULT ${name} ${machine.id}`);
    this.kinds[name]!(machine);
    return name;
  }

  /** Lets the faults run out, and starts whatever is not running. */
  async end(): Promise<void> {
    const { scheduler, machines } = this.#cluster;
    await scheduler.until(() => this.#lasting === 0, 60_000, 'the faults end');
    for (const machine of machines) this.#start(machine);
  }

  #lasting = 0;

  #later(end: () => void, afterMs = this.#cluster.random() ** 2 * faultMaxMs): void {
    this.#lasting++;
    this.#cluster.scheduler.after(afterMs, () => {
      this.#lasting--;
      end();
    });
  }

  #outage(machines: readonly Machine[], end: (machine: Machine) => void): void {
    for (const machine of machines) {
      end(machine);
      this.#later(() => this.#start(machine));
    }
  }

  #start(machine: Machine): void {
    if (!machine.isRunning && !machine.isRemoved) machine.start();
  }

  #cut(side: readonly string[], otherSide: readonly string[], bothWays: boolean): void {
    const { network } = this.#cluster;
    if (bothWays) network.partition(side, otherSide);
    else for (const from of side) for (const to of otherSide) network.cut(from, to);
    this.#later(() => network.heal());
  }

  /** Once a run, and only to a node that the others have done without: a second loss could take a last copy. */
  #damage(machine: Machine): void {
    machine.kill();
    this.#later(() => {
      if (
        !machine.isRunning &&
        !this.#hasLostData &&
        this.#cluster.latest!.inSync.every((copies) => !copies.includes(machine.id))
      ) {
        this.#hasLostData = true;
        const harm = (['flip', 'truncate', 'remove'] as const)[this.#below(3)]!;
        const name = machine.disk.damage(harm);
        this.#cluster.trace?.(`FAULT ${harm} ${name} on ${machine.id}`);
      }
      this.#start(machine);
    });
  }

  #operate(work: () => Promise<void>): void {
    this.#lasting++;
    void work().then(() => this.#lasting--);
  }

  /** A founder that nobody can reach has no way to know of its cluster, so no other fault strikes until it is back. */
  async #empty(machine: Machine): Promise<void> {
    const { latest, random } = this.#cluster;
    if (!memberOf(latest!, machine.id)?.isFounder) return this.#swap(machine, emptyFolder(random));
    if (this.#lasting > 1) return;
    this.#isCalm = true;
    await this.#swap(machine, emptyFolder(random));
    await this.#until(() => machine.isRunning && machine.host.incarnation !== undefined, patienceMs);
    this.#isCalm = false;
  }

  async #putBackStopped(machine: Machine): Promise<void> {
    machine.kill();
    const backup = await copyOf(machine.folder);
    machine.start();
    await this.#swap(machine, backup, true);
  }

  /** Such a copy differs from a crash only to a node that has seen more of its log, so the operator waits for that. */
  async #putBackRunning(machine: Machine): Promise<void> {
    const storageOf = ({ isRunning, host }: Machine) => (isRunning ? host.incarnation?.storage : undefined);
    const storage = storageOf(machine);
    if (!storage) return;
    const { written } = marksIn(storage);
    const backup = await copyOf(machine.folder);
    const hasSeenMore = (other: Machine): boolean => {
      const witnessed = storageOf(other) && marksIn(storageOf(other)!).witnessed;
      return (
        other === machine || [...written].some(([incarnation, batch]) => (witnessed?.get(incarnation) ?? 0) > batch)
      );
    };
    if (!(await this.#until(() => this.#cluster.running.every(hasSeenMore), 2000))) return;
    await this.#sleep(300);
    await this.#swap(machine, backup, true);
  }

  /** Once a run, and in a healthy cluster, so that every slot has another copy and the other voters a majority. */
  async #swap(machine: Machine, folder: SimulatedFolder, mayStopAll = false): Promise<void> {
    const cluster = this.#cluster;
    const isSafe = (): boolean =>
      cluster.machines.every((it) => it.isRemoved || (it.isRunning && !this.#leaving.has(it))) &&
      cluster.isHealthy &&
      cluster.latest!.inSync.every((copies) => copies.length > 1);
    if (!(await this.#until(isSafe, patienceMs)) || this.#hasLostData || machine.isRemoved) return;
    this.#hasLostData = true;
    cluster.trace?.(`FAULT the folder of ${machine.id} is swapped`);
    this.#outage(mayStopAll && this.#below(2) === 0 ? cluster.running : [machine], (it) => it.kill());
    machine.folder = folder;
    // The folder no longer knows where the cluster is, and the nodes on its command line may have left.
    if (memberOf(cluster.latest!, machine.id)?.isFounder) return;
    machine.reconfigure({ join: cluster.latest!.members.map(({ address }) => address) });
  }

  async #rename(machine: Machine): Promise<void> {
    if (!machine.host.incarnation) return;
    machine.kill();
    machine.start({ id: `${machine.id}-renamed` });
    const { clock } = machine;
    await this.#until(() => clock.state === 'crashed', patienceMs);
    ok(clock.state === 'crashed', `the folder of ${machine.id} runs under another id`);
    this.#start(machine);
  }

  /** Resolves to whether it came to hold. */
  async #until(holds: () => boolean, withinMs: number): Promise<boolean> {
    for (let leftMs = withinMs; leftMs > 0; leftMs -= 50) {
      await this.#sleep(50);
      if (holds()) return true;
    }
    return false;
  }

  #sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.#cluster.scheduler.after(delayMs, resolve));
  }

  #addresses(): string[] {
    return [...this.#cluster.machines.map(({ address }) => address), ...this.#cluster.clientAddresses];
  }

  #pick(): Machine {
    return this.#cluster.machines[this.#below(this.#cluster.machines.length)]!;
  }

  #below(limit: number): number {
    return Math.floor(this.#cluster.random() * limit);
  }
}
