import { expect } from 'vitest';
import { addFrom } from './harness/calls.ts';
import { Load, small } from './harness/load.ts';
import { Namespaces } from './harness/namespaces.ts';
import { test } from './harness/test.ts';
import { Add } from './programs/app.ts';

const noNamespaces = 'network namespaces cannot be made here: that takes Linux, root, iproute2 and nftables';

test.concurrent('when the network splits the minority refuses work and later rejoins by itself, while a node joins and another is killed', async ({
  cluster,
  skip,
}) => {
  const network = Namespaces.make(cluster, ['a', 'b', 'c', 'd']) ?? skip(noNamespaces);
  await cluster.found(['a', 'b', 'c'], small, network.setups);
  const load = await Load.start(cluster);
  const alone = await cluster.keeper();
  const rest = cluster.nodes.filter((node) => node !== alone);
  const key = await cluster.keyOn(alone, 'split');
  await cluster.client.request(Add, { key });

  network.cut(alone.id, [...rest.map(({ id }) => id), 'd']);
  expect(await cluster.client.request(Add, { key })).toBe(2);
  await load.progress();
  const joiner = await cluster.join('d', network.setups.d);
  const asked = await addFrom(cluster, network.inside(alone.id), { address: alone.address, key, timeoutMs: 1500 });
  expect(asked).toEqual({ code: 'TIMEOUT' });
  await alone.says(/waiting for/);

  await cluster.shows(joiner, 'up');
  await rest[0].kill();
  rest[0].start();
  await load.progress();

  network.heal();
  await cluster.healthy();
  expect(await cluster.client.request(Add, { key })).toBe(3);
  await load.finish();
});

test.concurrent('two nodes that cannot reach each other, though both reach the third, do not stall their slots', async ({
  cluster,
  skip,
}) => {
  const network = Namespaces.make(cluster, ['a', 'b', 'c']) ?? skip(noNamespaces);
  await cluster.found(['a', 'b', 'c'], small, network.setups);
  const load = await Load.start(cluster);
  const keeper = await cluster.keeper();
  const [one, other] = cluster.nodes.filter((node) => node !== keeper);

  network.cut(one.id, [other.id]);
  await load.finish();
  network.heal();
  await cluster.healthy();
});
