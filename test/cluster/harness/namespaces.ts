import { execFileSync } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { networkInterfaces } from 'node:os';
import type { Cluster, NodeSetup } from './cluster.ts';

const ip = (line: string, input = ''): unknown => execFileSync('ip', line.split(' '), { input, stdio: 'pipe' });

/** A network namespace for each node, joined by a bridge in one more. The test's process reaches all of them always. */
export class Namespaces {
  readonly #name = `sm${randomBytes(4).toString('hex')}`;
  readonly #subnet = freeSubnet();
  readonly #ids: readonly string[];

  /** Nothing if they cannot be made here: that takes Linux, root, iproute2 and nftables. */
  static make(cluster: Cluster, ids: readonly string[]): Namespaces | undefined {
    const made = new Namespaces(ids);
    try {
      made.#addNamespace(cluster, made.#name);
      ip(`netns exec ${made.#name} nft add table ip probe`);
    } catch {
      return undefined;
    }
    made.#wire(cluster);
    return made;
  }

  private constructor(ids: readonly string[]) {
    this.#ids = ids;
  }

  get setups(): Record<string, NodeSetup> {
    return Object.fromEntries(this.#ids.map((id) => [id, { host: this.#hostOf(id), wrapper: this.inside(id) }]));
  }

  /** What to put before a command to run it beside that node. */
  inside(id: string): string[] {
    return ['ip', 'netns', 'exec', this.#namespaceOf(id)];
  }

  /** Silently drops all packets between the node and those others, both ways. */
  cut(id: string, others: readonly string[]): void {
    const hosts = `{ ${others.map((other) => this.#hostOf(other)).join()} }`;
    const rules = (to: string, from: string): unknown =>
      ip(`netns exec ${this.#namespaceOf(to)} nft add rule ip cuts input ip saddr ${from} drop`);
    rules(id, hosts);
    for (const other of others) rules(other, this.#hostOf(id));
  }

  heal(): void {
    for (const id of this.#ids) ip(`netns exec ${this.#namespaceOf(id)} nft flush chain ip cuts input`);
  }

  #wire(cluster: Cluster): void {
    const hub = this.#name;
    ip(`-n ${hub} link add hub up type bridge`);
    ip(`link add ${hub} up type veth peer name outside netns ${hub}`);
    ip(`-n ${hub} link set outside master hub up`);
    ip(`address add ${this.#subnet}.1/24 dev ${hub}`);
    cluster.onClose(() => ip(`link delete ${hub}`));
    for (const id of this.#ids) {
      const namespace = this.#namespaceOf(id);
      this.#addNamespace(cluster, namespace);
      ip(`-n ${namespace} link add eth0 up type veth peer name to-${id} netns ${hub}`);
      ip(`-n ${hub} link set to-${id} master hub up`);
      ip(`-n ${namespace} address add ${this.#hostOf(id)}/24 dev eth0`);
      ip(`-n ${namespace} link set lo up`);
      ip(`netns exec ${namespace} nft -f -`, 'table ip cuts { chain input { type filter hook input priority 0; }; }\n');
    }
  }

  #addNamespace(cluster: Cluster, namespace: string): void {
    ip(`netns add ${namespace}`);
    cluster.onClose(() => ip(`netns delete ${namespace}`));
  }

  #namespaceOf(id: string): string {
    return `${this.#name}-${id}`;
  }

  #hostOf(id: string): string {
    return `${this.#subnet}.${2 + this.#ids.indexOf(id)}`;
  }
}

/** From the range that is set aside for testing networks. */
function freeSubnet(): string {
  const subnet = `198.18.${randomInt(256)}`;
  const isTaken = Object.values(networkInterfaces()).some((all) =>
    all?.some(({ address }) => address.startsWith(`${subnet}.`)),
  );
  return isTaken ? freeSubnet() : subnet;
}
