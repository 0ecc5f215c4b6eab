// What a client and the nodes say to each other to erase a key. `client/erasing.ts` has the order of the steps.
import type { Failure } from '../base/errors.ts';
import { hashText } from '../base/hash.ts';

/** What those get who wait for an erased event or reply. It is stored and sent on, so it names no key. */
export const erasedFailure: Failure = {
  code: 'ERASED',
  message: 'an operator has erased the key of this event, with its waiting events and kept replies',
};

/** A stored reply ends in its key's tag, as a double, since nothing else says whose it is. */
export const keyTagBytes = 8;

/**
 * A hash of 53 bits. The key itself would cost every request too much. With the 32 bits of `hashText` alone, one erasure
 * in a few thousand would take the kept replies of another key among a million, so FNV-1a adds the rest.
 */
export function keyTagOf(key: string): number {
  let more = 0x811c9dc5 | 0;
  for (let at = 0; at < key.length; at++) more = Math.imul(more ^ key.charCodeAt(at), 0x01000193);
  return (more >>> 11) * 2 ** 32 + hashText(key);
}

export function encodeKeyTag(tag: number): Buffer {
  const bytes = Buffer.alloc(keyTagBytes);
  bytes.writeDoubleLE(tag);
  return bytes;
}

/** How much of each kind was removed. */
export interface ErasedCounts {
  /** A key's windows in one unit are one state. */
  states: number;
  timers: number;
  /** Those that were waiting or running. */
  events: number;
  deadLetters: number;
  /** Idempotency keys, and replies that other keys' calls have kept. */
  replies: number;
  publications: number;
}

export const noneErased = (): ErasedCounts => ({
  states: 0,
  timers: 0,
  events: 0,
  deadLetters: 0,
  replies: 0,
  publications: 0,
});

/** Nothing stands for all units, also those that the app no longer has. */
export type ErasedUnits = readonly string[] | undefined;

/** A topic's partition, as far as it has been written. */
export interface PartitionEnd {
  readonly slot: number;
  readonly name: string;
  readonly end: number;
}

/** Answered by a slot's owner, for holders of the secret only. Each may be made again. */
export interface ErasureCalls {
  /** Removes what the key's own slot holds, and what is on its way there. Says where its publications may be. */
  eraseKey(args: {
    slot: number;
    key: string;
    units: ErasedUnits;
  }): Promise<{ counts: ErasedCounts; partitions: PartitionEnd[] }>;
  /** Goes through some chunks, starting at `after`. `ends` has the chunk at which each key's new life may begin. */
  erasePublications(args: {
    slot: number;
    name: string;
    ends: ReadonlyMap<string, number>;
    units: ErasedUnits;
    after: number | undefined;
  }): Promise<{ count: number; next: number | undefined }>;
  /** Removes what the flows of other keys have kept of these. Gives the number of replies. */
  eraseTraces(args: { slot: number; keys: readonly string[]; units: ErasedUnits }): Promise<number>;
  /** Has every owner take the keys' replies out of its dedup records and reports. `slot` only chooses who asks them. */
  eraseNotes(args: { slot: number; tags: readonly number[] }): Promise<void>;
}

/** What the node that answers an `ErasureCalls` asks of every owner. Each gives the slots for which it has done so. */
export interface ErasureSteps {
  /**
   * Takes the key's name off the events that it has sent to others and that still wait. Then delivers the events that its
   * outbox holds, and has every copy drop them.
   */
  drainOutbox(args: { key: string; units: ErasedUnits }): Promise<{ slots: number[]; partitions: PartitionEnd[] }>;
  redactNotes(args: { tags: readonly number[] }): Promise<{ slots: number[] }>;
}

/** Why a node has not finished a purge. */
export interface PurgeDelay {
  readonly cause: string;
  /** It will end by itself, however long it takes. */
  readonly isAtWork: boolean;
}

/** Answered by any node, for holders of the secret only. */
export interface PurgeCalls {
  /** Has the cluster agree that every node must purge its data folder. Gives the epoch of that request, or a later. */
  purge(args: null): Promise<number>;
  /** Nothing once its data folder is rid of all that was erased before this epoch. */
  purgeDelay(args: { epoch: number }): PurgeDelay | undefined;
}
