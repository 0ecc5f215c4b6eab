// The public function, on real sockets.
import { connect, type JoinDirectoryOptions, joinDirectory, startNode } from 'slotmesh';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { TokenList } from '../../src/cli/token-list.ts';
import { termsOf } from '../../src/cli/token-terms.ts';
import { makeToken } from '../../src/wire/token.ts';
import { until } from '../cluster/harness/until.ts';

const secret = 'a secret that only this test file uses';
const node = await startNode({ id: 'a', listen: '127.0.0.1:0', durability: 'memory', slots: 16, capacity: 1, secret });
const { client, address: join } = node;
afterAll(() => node.close());
const forDirectory = termsOf({ directory: true });

async function joined(options: Partial<JoinDirectoryOptions>) {
  const member = await joinDirectory({ join, ...(options.token === undefined && { secret }), ...options });
  onTestFinished(() => member.close());
  return member;
}

test('members are found, are not in the topology, and are gone once closed', async () => {
  const ids = Array.from({ length: 12 }, (_, at) => `greeter-${at + 10}`);
  const members = await Promise.all(ids.map((id) => joined({ id, service: 'greeter', label: { url: id } })));
  const found = async () => (await client.find({ service: 'greeter' })).map(({ labels }) => labels.url).sort();
  expect(await found()).toEqual(ids);
  expect((await client.status()).nodes.map(({ id }) => id)).toEqual(['a']);
  for (const member of members) {
    expect(member.routes()).toContain('a');
    expect(await client.locate(member.id)).toMatchObject({ kind: 'member', address: member.address });
    await member.close();
    expect(await member.closed).toBeUndefined();
    await expect(client.locate(ids.shift()!)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(await found()).toEqual(ids);
  }
});

test('bad input is refused with the reason', async () => {
  const { address } = await joined({ id: 'taken' });
  const refusals: [object, string, RegExp][] = [
    [{ id: 'taken' }, 'REFUSED', /"taken" belongs to a live member at 127/],
    [{ id: 'a' }, 'REFUSED', /belongs to a node/],
    [{ label: { text: 'x'.repeat(5000) } }, 'TOO_LARGE', /the limit is 4096/],
    [{ secret: `${secret}?` }, 'UNAUTHORIZED', /refused the secret/],
    [{ token: 'smt_wrong' }, 'UNAUTHORIZED', /not a whole token/],
    [{ token: makeToken(secret) }, 'FORBIDDEN', /slotmesh token --directory/],
    [{ token: makeToken(`${secret}?`, forDirectory) }, 'UNAUTHORIZED', /refused the token/],
    [{ token: 7 }, 'BAD_SETTING', /a text or a function/],
    [{ token: () => Promise.reject(new Error('down')) }, 'UNAUTHORIZED', /no token: down/],
    [{ token: () => 'Bearer x' }, 'UNAUTHORIZED', /no whole token/],
    [{ token: () => new Promise(() => {}), timeoutMs: 10 }, 'TIMEOUT', /no token came/],
    [{ id: 'two words' }, 'BAD_SETTING', /a member's id is/],
    [{ servise: 'x' }, 'BAD_SETTING', /"service"/],
    [{ service: [7] }, 'BAD_INPUT', /must be texts/],
    [{ signal: 3 }, 'BAD_SETTING', /must be an AbortSignal/],
    [{ signal: new AbortController() }, 'BAD_SETTING', /pass its \.signal/],
    [{ log: console.log }, 'BAD_SETTING', /must have the methods/],
    [{ join: [] }, 'BAD_SETTING', /join must give/],
    [{ join: address }, 'FORBIDDEN', /not a node/],
    [{ listen: address }, 'PORT_IN_USE', /127/],
    [{ signal: AbortSignal.abort() }, 'ABORTED', /aborted/],
  ];
  for (const [options, code, message] of refusals) {
    await expect(joined(options)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  }
  expect(await client.locate('taken')).toMatchObject({ address });
});

test('a lookup with a wrong signal is refused at once, and leaves no timer behind', async () => {
  for (const signal of [new AbortController(), {}, 'stop']) {
    const options = { signal: signal as never, timeoutMs: 1 };
    const refusal = { code: 'BAD_SETTING', message: expect.stringContaining('signal must be an AbortSignal') };
    await expect(client.locate('a', options)).rejects.toMatchObject(refusal);
    await expect(client.find({}, options)).rejects.toMatchObject(refusal);
  }
});

test('a directory token makes a member and looks members up, does nothing else, and can be revoked', async () => {
  const token = makeToken(secret, forDirectory);
  const leaders = await Promise.all([1, 2, 3].map((at) => joined({ id: `leader-${at}`, capacity: 9 })));
  const ids = [1, 2, 3, 4, 5, 6].map((at) => `guest-${at}`);
  const guests = await Promise.all(ids.map((id) => joined({ id, token, service: 'guest', logLevel: 'silent' })));
  await until('a member leads a guest', () => leaders.some((one) => one.routes().some((id) => ids.includes(id))));
  expect(guests.flatMap((guest) => guest.routes()).filter((id) => ids.includes(id))).toEqual([]);

  const asker = await connect(join, { token });
  onTestFinished(() => asker.close({ timeoutMs: 0 }));
  expect(await asker.find({ service: 'guest' })).toHaveLength(6);
  expect(await asker.locate('a')).not.toHaveProperty('backlogs');
  for (const call of [
    () => asker.status(),
    () => asker.where('key'),
    () => asker.grant({ subject: 'x', expiresInMs: 1000 }),
  ]) {
    await expect(call()).rejects.toMatchObject({ code: 'FORBIDDEN' });
  }

  const supply = [token, makeToken(secret, forDirectory)];
  await joined({ id: 'renewing', token: async () => supply.shift()! });
  await new TokenList(client, {}).revoke(token);
  await until('the guests are gone', async () => (await client.find({ service: 'guest' })).length === 0);
  await expect(joined({ token })).rejects.toMatchObject({ code: 'UNAUTHORIZED' });
  for (const guest of guests) expect(await guest.closed).toMatchObject({ code: 'UNAUTHORIZED' });
  await until('the member with a token function is back', () => client.locate('renewing').catch(() => false));
  expect(supply).toEqual([]);
});
