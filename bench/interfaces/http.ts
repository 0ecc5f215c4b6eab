import { chunksOf, eachLine } from '../harness/lines.ts';
import type { Interface } from './interface.ts';

const dataField = 'data: ';

/** One call at a time on each of many kept-alive connections to one node. */
export const http: Interface = {
  name: 'http',
  inFlight: 256,
  async request({ gateway }, event, payload, id) {
    const headers = id === undefined ? '' : `Idempotency-Key: ${id}\r\n`;
    return JSON.parse(await gateway.post(event.name, JSON.stringify(payload), headers));
  },
  send: ({ gateway }, event, payload) => gateway.post(event.name, JSON.stringify(payload), 'Prefer: respond-async\r\n'),
  get: async ({ gateway }, unit, key) => JSON.parse(await gateway.get(`/state/${unit}/${encodeURIComponent(key)}`)),
  async subscribe({ gateway }, topic, take, signal) {
    await eachLine(await gateway.stream(`/topics/${topic}?from=start`, signal), (line) => {
      if (line.startsWith(dataField)) take(JSON.parse(line.slice(dataField.length)));
    });
  },
};

/** One NDJSON body. */
export const httpBulk: Interface = {
  name: 'http-bulk',
  inFlight: 1,
  async sendAll({ gateway, mesh }, event, payloads, { id }) {
    await gateway.postAll(event.name, chunksOf(payloads, JSON.stringify), id);
    // The answer does not wait for later hops.
    await mesh.drained();
  },
  subscribe: http.subscribe,
};
