import { Session } from 'node:inspector';
import type { Node } from '../node/node.ts';

/** Long enough for a founding or a join to have ended, on an empty cluster. */
const calmMs = 3000;

/**
 * Starting leaves V8 with some 20 MB that it may keep for minutes. This gives them back, once, if the node is idle.
 * Later it would also drop compiled code, and hold up events.
 */
export async function dropStartUpGarbage(node: Node): Promise<void> {
  await node.joined().catch(() => {});
  setTimeout(() => {
    if (node.host.life?.engine.meter.handled !== 0) return;
    const session = new Session();
    session.connect();
    session.post('HeapProfiler.collectGarbage', () => setImmediate(() => session.disconnect()));
  }, calmMs).unref();
}
