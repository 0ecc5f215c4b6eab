import type { Client } from 'slotmesh';
import { manyAtOnce, type Pace, type Send, timed, warmUp } from '../harness/driver.ts';
import { CounterLoad, checkTotals, keysOf } from '../harness/load.ts';
import type { Mesh } from '../harness/mesh.ts';
import type { Servers } from '../harness/servers.ts';

type App = typeof import('../apps/features.ts');

export interface Measured extends Pace {
  readonly p50Ms?: number | undefined;
  readonly p99Ms?: number | undefined;
}

/** Measures one feature. Afterwards the unit of its name must hold the totals of the stage's load. */
export type Case = (stage: Stage) => Promise<Measured>;

export const inFlight = 4096;

/** One case's part of the shared cluster. */
export class Stage {
  readonly name: string;
  readonly servers: Servers;
  readonly mesh: Mesh<App>;
  readonly client: Client;
  readonly Add: App['adds'][string];
  readonly seconds: number;
  /** A case may put in another before it sends. */
  load: CounterLoad;

  constructor(name: string, servers: Servers, mesh: Mesh<App>, keys: number, seconds: number) {
    this.name = name;
    this.servers = servers;
    this.mesh = mesh;
    this.client = mesh.client;
    this.Add = mesh.app.adds[name]!;
    this.seconds = seconds;
    this.load = new CounterLoad(keysOf(keys));
  }

  /** For a case that would take too long to create them all. */
  limitKeys(keys: number): void {
    this.load = new CounterLoad(this.load.keys.slice(0, keys));
  }

  /** The plain counter's call. */
  add(client = this.client): Promise<number> {
    return client.request(this.Add, { key: this.load.nextKey(), n: 1 });
  }

  /** Gives every key a total of 1. */
  async fill(): Promise<void> {
    await this.client.sendAll(
      this.Add,
      this.load.keys.map(() => ({ key: this.load.nextKey(), n: 1 })),
    );
  }

  /** Keeps calls in flight, first until every key exists, and then timed. */
  async closedLoop(call: (caller: number) => Promise<unknown> = () => this.add(), width = inFlight): Promise<Measured> {
    return this.measure(manyAtOnce(width, call), this.load.keys.length);
  }

  async measure(send: Send, warmUpCalls = 0): Promise<Measured> {
    await warmUp(send, 3 * this.seconds, warmUpCalls);
    return timed(this.servers, () => send(this.seconds));
  }

  async check(): Promise<void> {
    checkTotals(await this.mesh.totals(this), this.load.expected());
  }
}
