// The one place where the cluster agrees on anything. `test/agreement/contract.ts` checks a back end against this.

/** A node as the register knows it: by its data folder, so that a wiped node never passes for one that promised. */
export interface Party {
  readonly id: string;
  readonly folder: string;
  readonly address: string;
}

export interface Value {
  readonly bytes: Uint8Array;
  /** Whose majority keeps this value. One may be added or dropped in each `set`. Empty where `hasVoters` is false. */
  readonly voters: readonly Party[];
}

/**
 * The sole right to change the value. It ends when anybody takes the register again, and that happens before their
 * `take` resolves. Only `set` needs a disk.
 */
export interface Tenure {
  /** The value as it was taken. */
  readonly value: Value;
  /** Compare-and-set on what this tenure last took or set, one at a time. After false, the outcome is unknown. */
  set(value: Value): Promise<boolean>;
  /** True only if the tenure had not ended when this was called. It keeps others from taking for a while. */
  renew(): Promise<boolean>;
  /** Lets the next `take` succeed without the wait. Best effort. */
  release(): void;
}

/** Why a `take` failed. */
export interface Denial {
  /** Names what did not answer. Absent if the register answered, and is somebody else's. */
  readonly waitingFor?: string | undefined;
}

/** One node's handle on the register. An unreachable back end is an answer, never a rejection. */
export interface Register {
  readonly hasVoters: boolean;
  /** While `peek` finds no value: what this node is waiting for, if the back end can tell. */
  readonly trouble?: string | undefined;
  /** A recent value, if one is at hand. It may be stale or never have been agreed: good for hints only. */
  peek(): Promise<Value | undefined>;
  /** Writes the first value, unless there is one. With voters, this node must be its only voter. */
  create(value: Value): Promise<void>;
  /** Denied while another node has taken, set or renewed within `patienceMs`, timed by no clock of that node's. */
  take(patienceMs: number): Promise<Tenure | Denial>;
}
