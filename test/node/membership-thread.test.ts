import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { silentLog } from '../../src/base/world.ts';
import { MembershipThread } from '../../src/node/threads/membership-thread.ts';
import { tlsNetwork } from '../../src/wire/network.ts';
import { compiledProgram } from '../compiled-program.ts';
import { ask, otherSecret, secret } from '../wire/rig.ts';

const network = tlsNetwork({ secrets: [secret] });

async function embed(listen = '127.0.0.1:0') {
  const thread = await MembershipThread.start({
    listen,
    secrets: [secret],
    log: silentLog,
    embedded: true,
    onDataLink(link) {
      link.onFrame = () => link.send(Buffer.from(thread.address));
    },
  });
  onTestFinished(() => thread.close());
  return thread;
}

/** A process that holds a lease, and whose main thread is then blocked until a byte reaches its stdin. */
async function stuckMember(options: object = {}) {
  const settings = JSON.stringify({ secrets: [secret], ...options });
  const child = fork(compiledProgram('test/node/programs/lone-member.mjs'), [settings], { silent: true, execArgv: [] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const exit = once(child, 'exit');
  const complaint = once(child.stderr!, 'data').then(String);
  const [{ address, members }] = await once(child, 'message');
  expect(members).toEqual(['a']);
  child.send('block');
  await once(child.stdout!, 'data');
  return { child, address, exit, complaint };
}

test('nodes in one process keep their links apart, and one that closes frees its port', async () => {
  const [first, second] = await Promise.all([embed(), embed()]);
  expect(await ask(network.dial(first.address, 'data'))).toBe(first.address);
  await expect(embed(first.address)).rejects.toMatchObject({ code: 'PORT_IN_USE' });
  await first.close();
  await expect(first.stop()).rejects.toMatchObject({ code: 'CLOSED' });
  expect(await ask(network.dial(second.address, 'data'))).toBe(second.address);
  await embed(first.address);
});

test('a change of secrets reaches the membership thread', async () => {
  const thread = await embed();
  thread.keys.replaceSecrets([otherSecret]);
  await expect.poll(() => ask(network.dial(thread.address, 'membership'))).toMatchObject({ code: 'UNAUTHORIZED' });
});

test('while the main thread is stuck, membership handshakes are answered and data links wait', async () => {
  const { child, address, exit } = await stuckMember();
  const echo = ask(network.dial(address, 'data'));
  const verdict = ask(tlsNetwork({ secrets: [otherSecret] }).dial(address, 'membership'));
  expect(await Promise.race([echo, verdict])).toMatchObject({ code: 'UNAUTHORIZED' });
  child.stdin!.write('.');
  expect(await echo).toBe('hello');
  child.disconnect();
  expect(await exit).toEqual([0, null]);
});

test('a main thread that stays stuck ends its process, and says so', async () => {
  const { exit, complaint } = await stuckMember({ stuckMs: 500 });
  expect(await complaint).toContain('stuck for 0.5 s; ending the process');
  expect(await exit).toEqual([null, 'SIGKILL']);
});

test('an embedded node falls silent instead, until its main thread runs again', async () => {
  const { child, address, complaint } = await stuckMember({ stuckMs: 300, embedded: true });
  expect(await complaint).toContain('silent until it runs again');
  const verdict = ask(tlsNetwork({ secrets: [otherSecret] }).dial(address, 'membership'));
  // Silence is no condition that could be waited for.
  expect(await Promise.race([verdict, setTimeout(200, 'silence')])).toBe('silence');
  child.stdin!.write('.');
  expect(await verdict).toMatchObject({ code: 'UNAUTHORIZED' });
  expect(await ask(network.dial(address, 'data'))).toBe('hello');
});
