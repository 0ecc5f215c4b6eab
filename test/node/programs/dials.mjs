// Dials dead names from two threads, as a node does, and prints how long dials to a live node take meanwhile.
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { Keyring } from '../../../src/wire/keyring.ts';
import { listen, receiveLinks } from '../../../src/wire/listener.ts';
import { tlsNetwork } from '../../../src/wire/network.ts';

const secrets = ['s'.repeat(32)];
const dial = (address) =>
  new Promise((resolve) => {
    const startMs = performance.now();
    const link = tlsNetwork({ secrets }).dial(address, 'membership');
    link.onFrame = () => resolve(Math.round(performance.now() - startMs));
    link.onClose = () => resolve('failed');
    link.send(Buffer.of(1));
  });
const dialDead = () => Promise.all([1, 2, 3].map(() => dial('dead.test:1')));

if (isMainThread) {
  const keys = new Keyring(secrets);
  const onLink = (link) => (link.onFrame = (frame) => link.send(frame));
  const { handOver } = await receiveLinks(keys, onLink);
  const port = (await listen({ address: '127.0.0.1:0', keys, onLink, handOver })).address.split(':')[1];
  await dial(`known.test:${port}`);
  const worker = new Worker(new URL(import.meta.url));
  const told = () => new Promise((resolve) => worker.once('message', resolve));
  await told();
  const [own, theirs] = [dialDead(), told()];
  const knownMs = await dial(`known.test:${port}`);
  await own;
  void dialDead();
  await theirs;
  // Long enough for both threads to have begun their lookups, if they did not take turns.
  await new Promise((resolve) => setTimeout(resolve, 200));
  console.log(JSON.stringify({ knownMs, newMs: await dial(`new.test:${port}`) }));
  // An exit would wait for the lookups.
  process.kill(process.pid, 'SIGKILL');
} else {
  for (const _ of [1, 2]) {
    const dialling = dialDead();
    parentPort.postMessage('dialling');
    await dialling;
  }
}
