import type { Interface } from './interface.ts';
import { rowsIn } from './snapshot-rows.ts';

/** Single calls of the library. */
export const client: Interface = {
  name: 'client',
  inFlight: 4096,
  request: ({ mesh }, event, payload, id) => mesh.client.request(event, payload, id === undefined ? undefined : { id }),
  send: ({ mesh }, event, payload) => mesh.client.send(event, payload),
  get: ({ mesh }, unit, key) => mesh.client.get(unit, key),
  scan: ({ mesh }, name) => mesh.totals({ name }),
  async snapshot({ mesh }) {
    const rows = await rowsIn(mesh.client.admin.snapshot());
    return async () => rows;
  },
  async subscribe({ mesh }, topic, take, signal) {
    for await (const published of mesh.client.subscribe(topic, { from: 'start', signal })) take(published);
  },
};

/** The same calls on the client of `startNode`, whose node is one of the three. */
export const embedded: Interface = { ...client, name: 'embedded', isEmbedded: true };

export const clientBulk: Interface = {
  name: 'client-bulk',
  inFlight: 1,
  sendAll: ({ mesh }, event, payloads, { id }) => mesh.runAll(event, payloads, id),
  subscribe: client.subscribe,
};
