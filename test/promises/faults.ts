import { shuffled } from '../../src/base/random.ts';
import type { Client } from '../../src/index.ts';
import type { SimulatedCluster } from '../simulator/cluster.ts';
import type { Machine } from '../simulator/machine.ts';

/** Each lasts up to about this long: some end before anybody notices, and some outlast every lease. */
const faultMaxMs = 2500;
const machinesMax = 6;

/** All that can go wrong. Faults overlap freely, except that no slot ever loses its last copy for good. */
export class Faults {
  readonly #cluster: SimulatedCluster;
  readonly #operator: Client;
  readonly #leaving = new Set<Machine>();
  #hasLostData = false;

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
    'reset links': ({ endpoint }) => endpoint.resetLinks(),
    'lossy network': () => {
      const { weather } = this.#cluster.network;
      Object.assign(weather, { loss: 0.02, delayMaxMs: 1 + this.#below(30) });
      this.#later(() => Object.assign(weather, { loss: 0, delayMaxMs: 0.5 }));
    },
    'wall clock jump': ({ clock }) => {
      // Back, and then forward again: timers set meanwhile fire early, and none is put off past the end of the run.
      const byMs = 3_600_000;
      clock.jumpWall(-byMs);
      this.#later(() => clock.jumpWall(byMs));
    },
    'slow disk': ({ disk }) => {
      disk.syncMs = 200;
      this.#later(() => Object.assign(disk, { syncMs: 2 }));
    },
    'full disk': ({ disk }) => {
      disk[this.#below(3) === 0 ? 'failsSyncs' : 'isFull'] = true;
      this.#later(() => Object.assign(disk, { isFull: false, failsSyncs: false }));
    },
    'damaged file': (machine) => this.#damage(machine),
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
    if (!machine.isRunning) return undefined;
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

  #later(end: () => void): void {
    const { scheduler, random } = this.#cluster;
    this.#lasting++;
    scheduler.after(random() ** 2 * faultMaxMs, () => {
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
