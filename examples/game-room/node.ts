// One node of the game's cluster, in a process of its own so that it can be killed.
import { startNode } from 'slotmesh';
import app from './app.ts';

process.once('disconnect', () => process.exit());
const [id, port, join] = process.argv.slice(2);
const { address, http } = await startNode({
  app,
  id,
  join,
  listen: '127.0.0.1:0',
  http: '127.0.0.1:0',
  httpOrigin: [`http://127.0.0.1:${port}`, `http://localhost:${port}`],
  durability: 'memory',
  logLevel: 'error',
});
process.send?.({ address, url: http?.url });
