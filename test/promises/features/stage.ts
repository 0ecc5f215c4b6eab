import type { Client } from 'slotmesh';
import type { Random } from '../../../src/base/random.ts';

/** What the calls on `units.ts` need of a cluster, simulated or real. */
export interface Stage {
  readonly client: Client;
  readonly random: Random;
  /** Longer than any run of faults. */
  readonly patient: { readonly timeoutMs: number };
  /** Whether keys are being erased, which fails a restore of a collection in the same slot. */
  readonly hasErasures?: boolean;
  /** True time, in ms. */
  now(): number;
  /** The same, from the epoch. */
  wall(): number;
  sleep(delayMs: number): Promise<void>;
  /** Resolves once the cluster has agreed to run the units at this version. */
  deploy(version: number): Promise<void>;
  /** Deploys the running version with the diary renamed a second time, and rolls that back. */
  detour?(version: number): Promise<void>;
  /** Whether this failure is that of an innocent event which was blamed for a kill. */
  isBlame(failure: { readonly message: string }): boolean;
}
