// Starts and stops pairs of listening threads, passing connections from each to this one while files come and go.
import { once } from 'node:events';
import { closeSync, openSync, readdirSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import net from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { receiveSockets, sendSockets } from '../../../src/wire/hand-over.ts';

const [rounds, threads, atOnce] = [2, 2, 50];
const self = new URL(import.meta.url);
const descriptors = () => readdirSync('/dev/fd').length;

async function listen() {
  const sender = await sendSockets(workerData);
  const server = net.createServer((socket) => socket.once('data', () => sender.send(socket)));
  server.listen(0, '127.0.0.1', () => parentPort.postMessage(server.address().port));
}

/** Whether the main thread, and nobody else, read what was said after the hand-over. */
async function echoes(port, text) {
  const socket = net.connect(port, '127.0.0.1');
  socket.write('?');
  await once(socket, 'data');
  return (await socket.end(text).toArray()).join('') === text;
}

async function serve(count, report) {
  const receiver = await receiveSockets((socket) => socket.pipe(socket).write('!'));
  const worker = new Worker(self, { workerData: receiver.path });
  const [port] = await once(worker, 'message');
  for (let done = 0; done < count; done += atOnce) {
    const results = await Promise.all(Array.from({ length: atOnce }, (_, index) => echoes(port, `${done + index}`)));
    report.echoed += results.filter(Boolean).length;
  }
  receiver.close();
  // These take whatever numbers that has freed, and closing them throws if anyone else has done so.
  const squatters = Array.from({ length: 200 }, () => openSync(self));
  // The roughest way to end: the thread gets no chance to tidy up.
  await worker.terminate();
  for (const squatter of squatters) closeSync(squatter);
}

async function drive(total) {
  const report = { echoed: 0, fileReads: 0, fileErrors: [] };
  const expected = await readFile(self);
  // Node opens a few descriptors for good at first use.
  await serve(0, report);
  const before = descriptors();

  let isRunning = true;
  const readers = Array.from({ length: 4 }, async () => {
    for (; isRunning; report.fileReads++) {
      const found = await readFile(self).catch((error) => error.code);
      if (`${found}` !== `${expected}`) report.fileErrors.push(`${found}`);
    }
  });
  for (let round = 0; round < rounds; round++) {
    await Promise.all(Array.from({ length: threads }, () => serve(total / rounds / threads, report)));
  }
  isRunning = false;
  await Promise.all(readers);
  for (let tries = 0; tries < 500 && descriptors() > before; tries++) await setTimeout(10);
  console.log(JSON.stringify({ ...report, leaked: descriptors() - before }));
}

await (isMainThread ? drive(Number(process.argv[2])) : listen());
