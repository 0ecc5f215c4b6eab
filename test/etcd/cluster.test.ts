import { describe, expect } from 'vitest';
import { test } from '../cluster/harness/test.ts';
import { Add, Ask, writeApp } from '../deploy/apps.ts';
import { skipsEtcd, startEtcd } from './server.ts';

const keys = [...'abcdefghijklmnop'];

describe.skipIf(skipsEtcd).concurrent('a cluster on etcd', () => {
  test('two nodes with a password come through an outage of etcd and the crash of the keeper, with no failed call', async ({
    cluster,
  }) => {
    const etcd = await startEtcd();
    cluster.onClose(etcd.close);
    const app = writeApp(cluster.folder, 1);
    const env = { SLOTMESH_ETCD_PASSWORD: 'not for the log' };
    await etcd.enableAuth('shop', env.SLOTMESH_ETCD_PASSWORD, '/slotmesh');
    const flags = ['--slots', 16, '--etcd', etcd.urls.join(), '--etcd-user', 'shop', '--log-level', 'debug'];
    const [a] = await cluster.found(['a', 'b'], { app, flags, env });
    const { client } = cluster;
    const addToAll = () => Promise.all(keys.map((key) => client.send(Add, { key })));
    const lives = await cluster.incarnations();
    await addToAll();

    await etcd.kill();
    await a.says(/waiting for etcd at http/);
    const paused = addToAll();
    await etcd.start();
    await paused;
    await cluster.healthy();
    expect(await cluster.incarnations()).toEqual(lives);

    await (await cluster.keeper()).kill();
    await addToAll();
    await client.settled();
    for (const key of keys) expect((await client.request(Ask, { key: `total-${key}` })).n).toBe(3);
    expect(a.log).not.toContain(env.SLOTMESH_ETCD_PASSWORD);
  });

  test('past its quota etcd stops the cluster, whose log says what to do, and it goes on once that is done', async ({
    cluster,
  }) => {
    const etcd = await startEtcd({ flags: ['--quota-backend-bytes', '500000'] });
    cluster.onClose(etcd.close);
    const [a] = await cluster.found(['a'], { flags: ['--slots', 16, '--etcd', etcd.urls[0]] });
    await expect(
      etcd.call('kv/put', { key: btoa('filler'), value: btoa('x'.repeat(600_000)) }, 5000),
    ).rejects.toThrow();
    const change = cluster.client.admin.command({ kind: 'capacity', node: 'a', capacity: 2 });
    await a.says(/past its quota.*compact, defrag and alarm disarm/);
    const alarm = (body) =>
      fetch(`${etcd.urls[0]}/v3/maintenance/alarm`, { method: 'POST', body: JSON.stringify(body) });
    const { alarms } = await (await alarm({ action: 'GET' })).json();
    await alarm({ ...alarms[0], action: 'DEACTIVATE' });
    await change;
  });

  test('a running node does not go on from an older topology that is put back into etcd', async ({ cluster }) => {
    const etcd = await startEtcd();
    cluster.onClose(etcd.close);
    const [a] = await cluster.found(['a'], { flags: ['--slots', 16, '--etcd', etcd.urls[0]] });
    const { kvs } = await etcd.call(
      'kv/range',
      { key: btoa('/slotmesh/topology'), range_end: btoa('/slotmesh0') },
      5000,
    );
    await cluster.client.admin.command({ kind: 'capacity', node: 'a', capacity: 2 });
    const restore = [...kvs.map(({ key, value }) => ({ key, value })), { key: btoa('/slotmesh/keeper') }];
    await etcd.call('kv/txn', { success: restore.map((request_put) => ({ request_put })) }, 5000);
    await a.says(/waiting for etcd to hold epoch \d+ or later; it has gone back/);
  });

  test('nodes that disagree on where the topology is kept are refused', async ({ cluster }) => {
    const etcd = await startEtcd();
    cluster.onClose(etcd.close);
    const [a] = await cluster.found(['a'], { flags: ['--slots', 16], env: { SLOTMESH_ETCD: etcd.urls[0] } });
    const voter = await cluster.join('b', { env: {} });
    const stranger = await cluster.join('c', { flags: ['--etcd-prefix', '/other'] });
    expect(await Promise.all([voter.ended, stranger.ended])).toEqual([1, 1]);
    expect(voter.log).toMatch(/given no --etcd, but the cluster keeps its topology in etcd under \/slotmesh/);
    expect(stranger.log).toMatch(/given --etcd with the prefix \/other, but/);

    await a.terminate();
    const withoutEtcd = (await cluster.add('a', { data: a.data })).start();
    expect(await withoutEtcd.ended).toBe(1);
    expect(withoutEtcd.log).toMatch(/given no --etcd/);
  });
});
