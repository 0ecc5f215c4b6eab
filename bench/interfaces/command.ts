import { join } from 'node:path';
import { importBuilt } from '../harness/built.ts';
import { chunksOf } from '../harness/lines.ts';
import type { Interface } from './interface.ts';
import { rowsIn, type SnapshotParts } from './snapshot-rows.ts';

/** What is used here of the snapshot's file format, which the package does not export. */
interface SnapshotFile {
  readSnapshotFile(path: string): SnapshotParts;
}

/** Every call is a new `slotmesh` process, whose start is timed with it. */
export const command: Interface = {
  name: 'command',
  inFlight: 1,
  async request({ mesh }, event, payload, id) {
    return JSON.parse(await mesh.output(['request', event.name, JSON.stringify(payload), ...idFlags(id)]));
  },
  sendAll({ mesh }, event, payloads, { id, format = 'ndjson' }) {
    const input =
      format === 'csv'
        ? chunksOf(payloads, ({ key, n }) => `${key},${n}`, 'key,n\n')
        : chunksOf(payloads, JSON.stringify);
    return mesh.command(['send', event.name, '--format', format, ...idFlags(id)], { input });
  },
  get: async ({ mesh }, unit, key) => JSON.parse(await mesh.output(['get', unit, key])),
  async scan({ mesh }, unit) {
    const totals: [string, number][] = [];
    await mesh.command(['dump', unit], { take: (line) => totals.push(totalIn(line)) });
    return totals;
  },
  async snapshot({ mesh, folder }) {
    const file = join(folder, 'cluster.snapshot');
    await mesh.command(['snapshot', file]);
    return async () => rowsIn((await importBuilt<SnapshotFile>('connectors/index.js')).readSnapshotFile(file));
  },
  subscribe: ({ mesh }, topic, take, signal) =>
    mesh.command(['subscribe', topic, '--from', 'start'], { take: (line) => take(JSON.parse(line)), signal }),
};

/** Reads a line of `dump`, or of `run --dump`. */
export function totalIn(line: string): [key: string, total: number] {
  const { key, state } = JSON.parse(line);
  return [key, state.total];
}

function idFlags(id: string | undefined): string[] {
  return id === undefined ? [] : ['--id', id];
}
