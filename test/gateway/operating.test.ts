// On real processes: restarts, revocation and rotation, as an operator does them.
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connect } from 'slotmesh';
import { expect } from 'vitest';
import { makeToken } from '../../src/wire/token.ts';
import { commandFile } from '../cluster/harness/node-process.ts';
import { test } from '../cluster/harness/test.ts';
import { until } from '../cluster/harness/until.ts';
import { Add, counter } from './app.ts';
import { Caller, logIn } from './rig.ts';

const app = fileURLToPath(new URL('app.ts', import.meta.url));
const ids = ['a', 'b', 'c'];

async function found(cluster, flags = []) {
  const addresses = await Promise.all(ids.map(async () => `127.0.0.1:${await cluster.freePort()}`));
  const own = ids.map((id, at) => [id, { flags: ['--slots', 64, '--http', addresses[at], ...flags] }]);
  const nodes = await cluster.found(ids, { app }, Object.fromEntries(own));
  const callersWith = (token) => addresses.map((address) => new Caller(`http://${address}`, token));
  return { nodes, callersWith };
}

/** Keeps eight calls going, each to a key of its own, and returns what stops them and gives their numbers. */
function load(cluster, call) {
  let isOn = true;
  const counts = Array.from({ length: 8 }, async (_, worker) => {
    let count = 0;
    while (isOn) {
      expect(await call(`key-${worker}`, count)).toBe(++count);
      await cluster.giveWay();
    }
    return count;
  });
  const all = Promise.all(counts);
  all.catch(() => {});
  return () => {
    isOn = false;
    return all;
  };
}

test.concurrent('a rolling restart that goes by /readyz fails no call, and finishes those in flight', async ({
  cluster,
}) => {
  const { nodes, callersWith } = await found(cluster);
  const callers = callersWith(makeToken(cluster.secret));
  const pool = new Set(callers);
  const stop = load(cluster, async (key, count) => (await [...pool][count % pool.size].post('add', { key })).body);
  for (const [at, node] of nodes.entries()) {
    const caller = callers[at];
    const stream = await caller.stream('/topics/notes');
    const slow = caller.post('slow', { key: await cluster.keyOn(node, 'slow'), ms: 800 });
    const ended = node.terminate();
    const { body } = await until('a refusal', async () => !(await caller.isReady()) && caller.call('/readyz'));
    expect(body.message).toContain('stopping');
    pool.delete(caller);
    expect([await slow, await stream.next(), await ended]).toEqual([{ status: 200, body: 'done' }, undefined, 0]);
    node.start();
    await until('the node to be ready', () => caller.isReady());
    const { inSync, backups, plan } = await cluster.client.admin.topology();
    const wanted = [...inSync.keys()].filter((slot) => [plan.owners[slot], ...backups[slot]].includes(node.id));
    expect(wanted.filter((slot) => !inSync[slot].includes(node.id))).toEqual([]);
    pool.add(caller);
  }
  expect(Math.min(...(await stop()))).toBeGreaterThan(0);
});

test.concurrent('a revoked token is refused everywhere, also by a node that was away and has no quorum', async ({
  cluster,
}) => {
  const { nodes, callersWith } = await found(cluster);
  const confined = ['token', '--send', 'add', '--expires', '2999-01-31'];
  const made = await Promise.all([cluster.command('token', '--name', 'shop'), cluster.command(...confined)]);
  for (const output of made)
    expect(output).toEqual({ status: 0, stdout: expect.stringMatching(/^smt_[\w-]+\n$/), stderr: '' });
  const [token, kept] = made.map(({ stdout }) => stdout.trim());
  const [[a, , c], [keptA]] = [callersWith(token), callersWith(kept)];
  const link = (await cluster.command('dashboard', '--token', token)).stdout.trim();
  const session = await logIn(link);
  const stream = await a.stream('/topics/notes');
  const client = await connect(nodes[0].address, { token });
  cluster.onClose(() => client.close({ timeoutMs: 0 }));
  expect([await session.statusOf('status'), await client.request(Add, { key: 'k' })]).toEqual([200, 1]);

  await nodes[2].terminate();
  expect((await cluster.command('token', '--revoke', 'shop')).status).toBe(0);
  expect(JSON.parse((await stream.next()).data).code).toBe('UNAUTHORIZED');
  expect([(await a.call('/status')).status, await session.statusOf('status')]).toEqual([401, 401]);
  await expect(client.request(Add, { key: 'k' })).rejects.toMatchObject({ code: 'UNAUTHORIZED' });
  expect([(await keptA.post('add', { key: 'k' })).body, (await keptA.call('/status')).status]).toEqual([2, 403]);
  const listed = (await cluster.command('token', '--list')).stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(listed.map(({ name, revoked, expires, scopes }) => [name, revoked, expires, scopes]).sort()).toEqual([
    ['', false, '2999-01-31T00:00:00.000Z', { send: ['add'], read: [], subscribe: [] }],
    ['shop', true, null, null],
  ]);

  await Promise.all([nodes[0].kill(), nodes[1].kill()]);
  nodes[2].start();
  await until('the reason', async () => /waiting for .*\ba\b/.test((await c.call('/readyz')).body.message));
  expect((await c.call('/healthz')).status).toBe(200);
  const dial = () => connect(nodes[2].address, { token }).catch((error) => error.code);
  const [early, earlyLink] = [c.call('/metrics'), dial()];
  nodes[0].start();
  expect([401, 503]).toContain((await early).status);
  // Until the node has joined it lets no token in, and a client may give up on it first.
  expect(['UNAUTHORIZED', 'UNREACHABLE']).toContain(await earlyLink);
  await until('the node to join', async () => (await c.call('/metrics')).status !== 503);
  expect([(await c.call('/metrics')).status, await dial()]).toEqual([401, 'UNAUTHORIZED']);
});

test.concurrent('the secret is rotated under load with no failed call, and takes its tokens with it', async ({
  cluster,
}) => {
  const [old, fresh] = [cluster.secret, 'a new secret, of more than thirty-two characters'];
  const secretFile = join(cluster.folder, 'secret');
  const write = (...secrets) => {
    writeFileSync(`${secretFile}.new`, `${secrets.join('\n')}\n`);
    renameSync(`${secretFile}.new`, secretFile);
  };
  write(old);
  const { nodes, callersWith } = await found(cluster, ['--secret-file', secretFile]);
  const token = async (...flags) =>
    (await cluster.command('token', '--secret-file', secretFile, ...flags)).stdout.trim();
  const changed = (times) =>
    until('every node to read the file', () =>
      nodes.every(({ log }) => log.split('secrets have changed').length > times),
    );
  const [oldCaller] = callersWith(await token('--name', 'old'));
  const session = await logIn((await cluster.command('dashboard', '--secret-file', secretFile)).stdout.trim());
  const lives = await cluster.incarnations();
  const client = await connect(nodes[0].address, { secretFile });
  cluster.onClose(() => client.close({ timeoutMs: 0 }));
  let caller = oldCaller;
  const stop = load(cluster, async (key, count) =>
    count % 2 ? client.request(Add, { key }) : (await caller.post('add', { key })).body,
  );

  write('too short');
  await nodes[0].says(/going on with what was read before/);
  write(old, fresh);
  await changed(1);
  write(fresh, old);
  await changed(2);
  [caller] = callersWith(await token('--name', 'new'));
  expect(await session.statusOf('status')).toBe(200);
  write(fresh);
  await changed(3);
  await until('a healthy cluster', async () => (await client.status()).healthy);

  for (const [worker, n] of (await stop()).entries()) expect(await client.get(counter, `key-${worker}`)).toEqual({ n });
  const { members } = await client.admin.topology();
  expect(Object.fromEntries(members.map(({ id, incarnation }) => [id, incarnation]))).toEqual(lives);
  expect([(await oldCaller.call('/status')).status, await session.statusOf('status')]).toEqual([401, 401]);
  await expect(connect(nodes[1].address, { secret: old })).rejects.toMatchObject({ code: 'UNAUTHORIZED' });
  await token('--prune');
  expect(JSON.parse(await token('--list'))).toMatchObject({ name: 'new', secret: 'current' });
});

test.concurrent('the log holds no pass, and a token can be made before there is a cluster', async ({ cluster }) => {
  const nowhere = `127.0.0.1:${await cluster.freePort()}`;
  const node = (await cluster.add('a', { flags: ['--slots', 64, '--http', '127.0.0.1:0'] })).start();
  const { status, stdout, stderr } = await cluster.run([process.execPath, commandFile, 'token', '--cluster', nowhere]);
  expect([status, stderr]).toEqual([0, expect.stringContaining('not listed')]);
  const caller = new Caller(await node.says(/http:\/\/[\d.:]+/), stdout.trim());
  await until('the node to be ready', () => caller.isReady());
  expect((await caller.call('/status')).status).toBe(200);
  expect(node.log, 'a reader of the log cannot open the dashboard').not.toMatch(/pass=|smt_/);
});
