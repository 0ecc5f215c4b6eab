import { type Random, randomId } from '../../src/base/random.ts';
import { SimulatedDisk } from './disk.ts';
import { SimulatedDurable } from './durable.ts';

/** A node's data folder, which an operator can copy and swap. */
export interface SimulatedFolder {
  readonly id: string;
  readonly disk: SimulatedDisk;
  readonly durable: SimulatedDurable;
}

export function emptyFolder(random: Random): SimulatedFolder {
  return { id: randomId(random), disk: new SimulatedDisk(random), durable: new SimulatedDurable() };
}

/** Returns what makes it answer again. */
export function hang({ disk, durable }: SimulatedFolder, part: 'all' | 'store' = 'all'): () => void {
  disk.hung = part;
  durable.isHung = part === 'all';
  return () => {
    disk.hung = undefined;
    durable.isHung = false;
  };
}

export async function copyOf({ id, disk, durable }: SimulatedFolder): Promise<SimulatedFolder> {
  const { bytes } = durable;
  return { id, disk: await disk.copy(), durable: Object.assign(new SimulatedDurable(), { bytes }) };
}
