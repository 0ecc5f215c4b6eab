import { beforeAll, describe, expect, test } from 'vitest';
import type { Client } from '../../src/client/client.ts';
import { connect } from '../../src/index.ts';
import { apply } from '../../src/topology/apply.ts';
import { revokedSubjectsIn, revokedSubjectsMax } from '../../src/topology/revoked-subjects.ts';
import { grantBytesMax, isGrant } from '../../src/wire/grant-token.ts';
import { Keyring, noRevocations } from '../../src/wire/keyring.ts';
import { fingerprintOf, makeToken } from '../../src/wire/token.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import app, { Messages, room, Say } from './app.ts';

const hourMs = 3_600_000;
const base = { subject: 'ada', expiresInMs: hourMs };

async function start(nodes: number) {
  const cluster = await SimulatedCluster.of(nodes, { app: () => app, settings: { slots: 16 } });
  const client = await cluster.connect();
  const run = <Result>(work: Promise<Result>) => cluster.scheduler.settle(work);
  const verify = (token: string, { keys, clock } = cluster.machines[0]) => run(keys.verifyGrant(token, clock.wall()));
  return { cluster, client, run, verify, grant: (given: object, by: Client = client) => run(by.grant(given as never)) };
}

const refused = (cause: RegExp) => ({ code: 'UNAUTHORIZED', message: expect.stringMatching(cause) });

describe('a grant', () => {
  let rig: Awaited<ReturnType<typeof start>>;
  beforeAll(async () => {
    rig = await start(3);
  });

  test('is one word, which every node reads as the rules that were given, under former names too', async () => {
    const token = await rig.grant({
      ...base,
      send: [{ event: Say, key: 7 }, { event: 'pay' }],
      read: [{ unit: room, keyPrefix: 'team/' }],
      subscribe: [{ topic: Messages, key: 'é "x"' }],
    });
    expect(encodeURIComponent(token)).toBe(token);
    expect([isGrant(token), isGrant(makeToken('s'.repeat(32)))]).toEqual([true, false]);
    for (const machine of rig.cluster.machines) {
      const { subject, untilMs, send, read, subscribe } = await rig.verify(token, machine);
      expect(untilMs - machine.clock.wall()).toBeCloseTo(hourMs, -3);
      expect({ subject, send, read, subscribe }).toEqual({
        subject: 'ada',
        send: [{ name: 'say', key: '7' }, { name: 'speak', key: '7' }, { name: 'pay' }],
        read: ['room', 'channel'].map((name) => ({ name, keyPrefix: 'team/' })),
        subscribe: ['messages', 'lines'].map((name) => ({ name, key: 'é "x"' })),
      });
    }
  });

  test.each([
    [{ subject: undefined }, 'BAD_INPUT', /subject/],
    [{ subject: '' }, 'BAD_INPUT', /subject/],
    [{ expiresInMs: 24 * hourMs + 1 }, 'BAD_INPUT', /24 h/],
    [{ expiresInMs: Number.NaN }, 'BAD_INPUT', /expiresInMs/],
    [{ sends: [] }, 'BAD_INPUT', /did you mean "send"/],
    [{ send: { event: Say } }, 'BAD_INPUT', /must be a list/],
    [{ send: [Say] }, 'BAD_INPUT', /send\[0\]/],
    [{ send: [{ event: Say, key: undefined }] }, 'BAD_INPUT', /key is undefined/],
    [{ send: [{ event: Say, key: null }] }, 'BAD_INPUT', /found null/],
    [{ read: [{ unit: room, keyPrefix: '' }] }, 'BAD_INPUT', /keyPrefix is empty/],
    [{ read: [{ unit: room, key: 'a', keyPrefix: 'a' }] }, 'BAD_INPUT', /both/],
    [{ read: [{ unit: room, keyprefix: 'a' }] }, 'BAD_INPUT', /did you mean "keyPrefix"/],
    [{ read: [{ unit: '$sources' }] }, 'BAD_INPUT', /leading "\$"/],
    [{ send: [{ event: 'shout' }] }, 'UNKNOWN_EVENT', /shout/],
    [{ read: [{ unit: 'hall' }] }, 'UNKNOWN_UNIT', /hall/],
    [{ subscribe: [{ topic: 'news' }] }, 'UNKNOWN_TOPIC', /news/],
    [{ send: Array(10).fill({ event: 'pay', key: 'k'.repeat(1000) }) }, 'TOO_LARGE', new RegExp(`${grantBytesMax}`)],
  ])('is refused for mistake %#', async (mistake, code, message) => {
    await expect(rig.grant({ ...base, ...mistake })).rejects.toMatchObject({
      code,
      message: expect.stringMatching(message),
    });
  });

  test('is refused with any one character changed, and the refusal does not quote it', async () => {
    const token = await rig.grant(base);
    const altered = [...token].map((was, at) => token.slice(0, at) + (was === 'A' ? 'B' : 'A') + token.slice(at + 1));
    const sameBits = token.slice(0, -1) + String.fromCharCode(token.charCodeAt(token.length - 1) + 1);
    for (const text of [...altered, sameBits, token.slice(0, -1), 'nonsense']) {
      await expect(rig.verify(text)).rejects.toMatchObject(refused(/^the token is [a-z ,']*altered[a-z ,']*$/));
    }
    await expect(rig.verify('')).rejects.toMatchObject(refused(/missing/));
    await expect(rig.verify(makeToken('s'.repeat(32)))).rejects.toMatchObject(refused(/server's token/));
  });

  test('ends at its millisecond', async () => {
    const grant = await rig.verify(await rig.grant(base));
    const { keys } = rig.cluster.machines[0];
    expect(keys.refusalOf(grant, grant.untilMs - 1)).toBeUndefined();
    expect(keys.refusalOf(grant, grant.untilMs)).toMatchObject(refused(/expired/));
  });

  test("ends with its subject's revocation, and the next one works, though its node hears late", async () => {
    const { cluster, client, grant, run, verify } = await start(3);
    const [other, others] = [await cluster.connect(), await grant({ ...base, subject: 'bob' })];
    cluster.network.weather.delayMaxMs = 40;
    for (let round = 0; round < 12; round++) {
      const [revoker, granter] = round % 2 ? [client, other] : [other, client];
      const before = await grant(base, granter);
      await run(revoker.admin.revokeSubject('ada'));
      for (const { keys, host } of cluster.machines) {
        await expect(run(keys.verifyGrant(before, host.clock.wall()))).rejects.toMatchObject(refused(/revoked/));
      }
      await verify(await grant(base, granter));
    }
    await verify(others);
  });

  test('of a revoked subject stays ended when the list forgets it, for its age or for room', async () => {
    let topology = rig.cluster.latest;
    const revoke = (subjectId: string, atMs: number) => {
      const command = { kind: 'revoke-subject', subjectId, atMs } as const;
      topology = apply(topology, { kind: 'command', id: `${topology.epoch}`, command });
      return topology.epoch;
    };
    const first = revoke('first', 0);
    const second = revoke('second', 24 * hourMs);
    expect(revokedSubjectsIn(topology)).toMatchObject({ voidBeforeEpoch: 0, entries: { length: 2 } });
    revoke('third', 26 * hourMs);
    expect(revokedSubjectsIn(topology)).toMatchObject({ voidBeforeEpoch: first, entries: { length: 2 } });
    for (let count = 1; count < revokedSubjectsMax; count++) revoke(`${count}`, 26 * hourMs);
    const full = { voidBeforeEpoch: second, entries: { length: revokedSubjectsMax } };
    expect(revokedSubjectsIn(topology)).toMatchObject(full);
  });

  test('ends with the token, the secret and the cluster that made it', async () => {
    const [old, next] = ['o'.repeat(32), 'n'.repeat(32)];
    const keys = new Keyring([next, old]);
    const revocations = { ...noRevocations, cluster: 'one' };
    const tokenId = makeToken(old).split('_')[1];
    const given = { subject: 'ada', untilMs: 1, send: [], read: [], subscribe: [], cluster: 'one', epoch: 5, tokenId };
    const token = await keys.signGrant(given, fingerprintOf(old));
    await expect(keys.verifyGrant(token, 0)).rejects.toMatchObject({ code: 'NOT_READY' });
    keys.replaceRevocations(revocations);
    const grant = await keys.verifyGrant(token, 0);
    const endings = [{ revoked: new Set([tokenId]) }, { voidBeforeMs: Date.now() + 1 }, { voidBeforeEpoch: 6 }];
    for (const ending of [...endings, { cluster: 'restored' }]) {
      keys.replaceRevocations({ ...revocations, ...ending });
      expect(keys.refusalOf(grant, 0)).toMatchObject(refused(/revoked|restore/));
    }
    keys.replaceRevocations(revocations);
    keys.replaceSecrets([next]);
    expect(keys.refusalOf(grant, 0)).toMatchObject(refused(/revoked/));
    await expect(keys.verifyGrant(token, 0)).rejects.toMatchObject(refused(/revoked/));
  });

  test('cannot open the data port', async () => {
    await expect(connect('127.0.0.1:1', { token: await rig.grant(base) })).rejects.toMatchObject({
      code: 'FORBIDDEN',
      message: expect.stringContaining('slotmesh/web'),
    });
  });
});
