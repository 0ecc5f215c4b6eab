// A repair is an event of the cluster's own, which a holder of the secret sends to one unit of one key. Being an event,
// it takes its turn among the key's others and is applied once, however often it is sent.
import type { Failure } from '../base/errors.ts';
import { toJson } from '../base/json.ts';
import { limits } from '../base/limits.ts';

/** The unit is in the event's name, because that is all that a mailbox knows of what an event waits for. */
const prefix = '$repair ';

export const repairEvent = (unit: string): string => prefix + unit;
export const isRepair = (event: string): boolean => event[0] === '$' && event.startsWith(prefix);
export const unitOfRepair = (event: string): string => event.slice(prefix.length);

export type Change =
  | { readonly kind: 'set'; readonly state: unknown; readonly isJson: boolean; readonly expectedJson?: string }
  /** A row of a snapshot, and the ids under which its collections were uploaded. */
  | { readonly kind: 'restore'; readonly row: Buffer; readonly ids: readonly string[] }
  | { readonly kind: 'delete' };

/** Empty for a key with no state. */
export const expectedJsonOf = (state: unknown): string => (state === undefined ? '' : toJson(state));

export type Repair = Change & { readonly key: string };

/** What `admin.set` and `admin.delete` resolve with. */
export interface Repaired {
  /** Whether the key had a state before, readable or not. */
  readonly existed: boolean;
  /** A sentence for each place where the state did not show what was meant, and how it was read. */
  readonly notes: readonly string[];
}

export type RepairReply = Repaired | { readonly refusal: Failure };

/** A repair carries a whole state, which may be larger than any other event. */
export function payloadBytesMax(event: string): number {
  return isRepair(event) ? limits.repairBytes : limits.eventBytes;
}

/** A timer or schedule that a key has set. */
export interface PendingTimer {
  readonly unit: string;
  readonly name: string;
  /** The name of the event that it fires. */
  readonly event: string;
  /** In epoch milliseconds. For a window or a join, in event time. */
  readonly dueAt: number;
  /** Only a schedule has this. */
  readonly cron?: string;
  readonly timeZone?: string;
}

/** For holders of the secret only. */
export interface TimerCalls {
  timers(args: { slot: number; key: string }): Promise<PendingTimer[]>;
}
