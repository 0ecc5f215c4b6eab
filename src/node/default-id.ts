import { readdir } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { SlotmeshError } from '../base/errors.ts';
import { silentLog } from '../base/world.ts';
import { Ledger } from '../keeper/ledger.ts';
import { ownerOf } from '../keeper/lineage.ts';
import { dataFolderId, durablePath, openDurable } from '../storage/data-folder.ts';
import { unlessMissing } from '../storage/files.ts';
import { decodeTopology } from '../topology/encoding.ts';

/** Holds the folders of nodes that are given no `--data`, each under its id. */
export const defaultFolders = '.slotmesh';

/**
 * The id of a node that is given none: the one in its data folder, or else the machine's name and the port. A machine's
 * name can change, as a container's does with each start, and the node must then not take itself for a new one.
 */
export async function defaultId(port: number, data: string | undefined, isOnDisk: boolean): Promise<string> {
  const id = `${hostname()}-${port || process.pid}`;
  if (data !== undefined) return (await nodeIn(data)) ?? id;
  const names = isOnDisk && port > 0 ? ((await unlessMissing(readdir(defaultFolders))) ?? []) : [];
  const earlier = names.find((name) => name.endsWith(`-${port}`));
  if (earlier === undefined || names.includes(id)) return id;
  throw new SlotmeshError(
    'BAD_SETTING',
    `${join(defaultFolders, earlier)} has the data of a node on this port, perhaps from before the machine was ` +
      `renamed; give --id ${earlier} to go on with it, or --id ${id} for a new node`,
  );
}

async function nodeIn(path: string): Promise<string | undefined> {
  const folder = await dataFolderId(path);
  if (folder === undefined) return undefined;
  const ledger = new Ledger(openDurable(durablePath(path, 'membership')), silentLog);
  await ledger.load();
  // Format 1 has no id of its own, but a voter's topology names it.
  const topology = ledger.vote.accepted?.value.bytes;
  return ledger.kept.node ?? (topology && ownerOf(decodeTopology(topology), folder));
}
