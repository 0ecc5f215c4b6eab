import { hashText, slotOf } from '../base/hash.ts';

/**
 * A topic is kept in this many partitions, each in one slot. A cursor holds a position for each, so their number
 * trades the nodes that one topic can use against the length of its cursors. Part of the stored format.
 */
const partitionCount = 16;

export const partitions: readonly number[] = Array.from({ length: partitionCount }, (_, partition) => partition);

export function partitionOf(key: string): number {
  return hashText(key) % partitionCount;
}

export function partitionName(topic: string, partition: number): string {
  return `${topic}\0${partition}`;
}

export function partitionSlot(topic: string, partition: number, slotCount: number): number {
  return slotOf(partitionName(topic, partition), slotCount);
}
