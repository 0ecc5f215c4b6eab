import type { Client } from 'slotmesh';

export type SnapshotParts = ReturnType<Client['admin']['snapshot']>;

export async function rowsIn(parts: SnapshotParts): Promise<number> {
  let rows = 0;
  for await (const part of parts) if (part.kind === 'slot') rows += part.rows.length;
  return rows;
}
