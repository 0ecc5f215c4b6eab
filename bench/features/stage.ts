import type { AnyEvent } from 'slotmesh';
import type { Addition } from '../harness/contender.ts';
import { type Send, timed } from '../harness/driver.ts';
import { CounterLoad, checkTotals, keysOf } from '../harness/load.ts';
import type { Apps, Mesh } from '../harness/mesh.ts';
import type { Servers } from '../harness/servers.ts';
import type { Interface, Site } from '../interfaces/interface.ts';
import type { Measured } from './case.ts';

/** What all the cases on one cluster share. */
export interface Setting {
  readonly servers: Servers;
  readonly site: Site & { readonly mesh: Mesh<Apps['features']> };
  readonly through: Interface;
  readonly keys: number;
  readonly warmUpSeconds: number;
  readonly timedSeconds: number;
}

/** One case's part of a cluster, through one interface. */
export class Stage {
  readonly name: string;
  readonly site: Setting['site'];
  readonly through: Interface;
  /** Adds to a total in the unit of the case's name. */
  readonly Add: AnyEvent;
  /** A case may put in another before it sends. */
  load: CounterLoad;

  readonly #setting: Setting;

  constructor(name: string, setting: Setting) {
    this.name = name;
    this.site = setting.site;
    this.through = setting.through;
    this.Add = setting.site.mesh.app.adds[name]!;
    this.load = new CounterLoad(keysOf(setting.keys));
    this.#setting = setting;
  }

  /** Sends until every key exists. It is not timed, and so takes the quickest way whatever the interface. */
  fill(next = (): Addition => this.load.next()): Promise<void> {
    return this.site.mesh.runAll(this.Add, this.load.untilEveryKey(next));
  }

  async measure(send: Send): Promise<Measured> {
    const { servers, warmUpSeconds, timedSeconds } = this.#setting;
    await send(warmUpSeconds);
    return timed(servers, () => send(timedSeconds));
  }

  async check(): Promise<void> {
    checkTotals(await this.site.mesh.totals(this), this.load.expected());
  }
}
