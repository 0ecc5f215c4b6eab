// A cluster of one that echoes on its data links. It blocks its main thread, or closes, when its parent says so.
import { readSync, writeSync } from 'node:fs';
import { silentLog } from '../../../src/base/world.ts';
import { MembershipThread } from '../../../src/node/threads/membership-thread.ts';

const thread = await MembershipThread.start({
  listen: '127.0.0.1:0',
  log: silentLog,
  onDataLink(link) {
    link.onFrame = (frame) => link.send(frame);
  },
  ...JSON.parse(process.argv[2]),
});
const { address } = thread;
const identity = { id: 'a', incarnation: 'i', folder: 'f', copy: 'c', address, host: 'h', zone: '', capacity: 1 };
let members;
await thread.join(
  { identity, join: [], settings: { slots: 64 } },
  {
    onTopology: (topology) => (members = topology.members.map(({ id }) => id)),
    onLease: () => process.connected && process.send({ address, members }),
    onStatus() {},
    onDown() {},
    onRemoved() {},
    onFatal: console.error,
  },
);

process.on('disconnect', () => thread.close());
process.on('message', () => {
  writeSync(1, 'stuck\n');
  readSync(0, Buffer.alloc(1));
});
