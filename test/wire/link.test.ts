import net from 'node:net';
import { expect, test, vi } from 'vitest';
import { SlotmeshError } from '../../src/base/errors.ts';
import { SocketLink } from '../../src/wire/link.ts';
import { tlsNetwork } from '../../src/wire/network.ts';
import { ask, closed, echoNode, secret } from './rig.ts';

const network = tlsNetwork({ secrets: [secret] });

async function pair() {
  const node = await echoNode();
  const near = network.dial(node.address, 'data');
  await ask(near);
  return { node, near, far: node.links.data[0]! };
}

/** A link on a socket with no connection, whose input the test plays. */
function played() {
  const socket = new net.Socket();
  const link = new SocketLink('secret');
  link.attach(socket, 'the peer');
  return { socket, link };
}

test('frames sent while connecting arrive whole and in order, from empty to large', async () => {
  const link = network.dial((await echoNode()).address, 'data');
  const sent = [0, 1, 16_384, 65_537, 3_000_000, 2].map((size) => Buffer.alloc(size, `${size} `));
  const frames: Buffer[] = [];
  link.onFrame = (frame) => frames.push(frame);
  for (const frame of sent) link.send(frame.subarray(0, 7), frame.subarray(7));
  expect(link.backlogBytes).toBeGreaterThan(3_000_000);
  await vi.waitUntil(() => frames.length === sent.length, { timeout: 20_000 });
  expect(frames.map((frame, index) => frame.equals(sent[index]!))).not.toContain(false);
  expect(link.backlogBytes).toBe(0);
});

test('a frame sent just before closing still leaves, even if the link was not yet connected', async () => {
  const node = await echoNode();
  const link = network.dial(node.address, 'data');
  link.send(Buffer.from('last words'));
  link.close();
  await vi.waitFor(() => expect(`${node.heard}`).toBe('last words'), { timeout: 20_000 });
});

test('each end hears of a close once, and never from within the call', async () => {
  const { near, far } = await pair();
  near.onClose = vi.fn();
  near.close();
  near.close();
  near.send(Buffer.from('ignored'));
  expect(near.onClose).not.toHaveBeenCalled();
  expect(await closed(far)).toBeUndefined();
  expect(near.onClose).toHaveBeenCalledExactlyOnceWith(undefined);
});

test('a paused link holds up its sender, and loses nothing', async () => {
  const { node, near, far } = await pair();
  let count = 0;
  far.onFrame = () => count++;
  far.pause();
  const frame = Buffer.alloc(1024 * 1024);
  for (let sent = 0; sent < 24; sent++) near.send(frame);
  await ask(network.dial(node.address, 'data'));
  expect(count).toBe(0);
  expect(near.backlogBytes).toBeGreaterThan(0);
  far.resume();
  await vi.waitUntil(() => count === 24, { timeout: 20_000 });
});

test('a SlotmeshError from onFrame closes that link and no other', async () => {
  const { node, near, far } = await pair();
  const bystander = network.dial(node.address, 'data');
  await ask(bystander);
  far.onFrame = () => {
    throw new SlotmeshError('BAD_FRAME', 'nonsense');
  };
  const [cause] = await Promise.all([closed(far), ask(near)]);
  expect(cause?.message).toBe('nonsense');
  expect(await ask(bystander)).toBe('hello');
});

test('any other exception from onFrame is our bug, and propagates', () => {
  const { socket, link } = played();
  link.onFrame = () => {
    throw new TypeError('a bug');
  };
  expect(() => socket.emit('data', Buffer.alloc(4))).toThrow('a bug');
});

test('no frame arrives after close, though it was in the same chunk', () => {
  const { socket, link } = played();
  link.onFrame = vi.fn(() => link.close());
  socket.emit('data', Buffer.alloc(8));
  expect(link.onFrame).toHaveBeenCalledOnce();
});

test('an oversized header closes the link', async () => {
  const { socket, link } = played();
  socket.emit('data', Buffer.alloc(4, 255));
  expect((await closed(link))?.code).toBe('BAD_FRAME');
});

test('a stream that ends within a frame is not a clean close', async () => {
  const { socket, link } = played();
  socket.emit('data', Buffer.from([9, 0, 0, 0, 1]));
  socket.emit('end');
  expect((await closed(link))?.message).toBe('lost the link to the peer: it ended in the middle of a frame');
});
