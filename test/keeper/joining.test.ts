import { describe, expect, test } from 'vitest';
import { decode } from '../../src/base/codec.ts';
import { SlotmeshError } from '../../src/base/errors.ts';
import { shuffled } from '../../src/base/random.ts';
import { contactsOf } from '../../src/keeper/candidate.ts';
import { memberOf } from '../../src/topology/topology.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { MembershipCluster } from '../simulator/membership-cluster.ts';

describe('founding', () => {
  test('a lone node founds a cluster, and serves again after a restart, as soon as no cluster has called it', async () => {
    const cluster = new MembershipCluster();
    const node = cluster.add('n1');
    expect(await cluster.healthy()).toBeLessThan(350);
    const { cluster: id } = node.topology;
    node.kill();
    node.start();
    expect(await cluster.healthy()).toBeLessThan(350);
    expect(node.topology.cluster).toBe(id);
  });

  test('nodes wait until all that are expected have met, and are then up at once', async () => {
    const cluster = new MembershipCluster();
    const options = { join: ['n1:7400', 'n2:7400', 'n3:7400'], expect: 3 };
    const first = cluster.add('n2', options);
    cluster.add('n3', options);
    await cluster.scheduler.run(2000);
    expect(first.status.waitingFor).toBe('1 more of the 3 nodes that found the cluster (here: n2, n3)');
    cluster.add('n1', options);
    expect(await cluster.healthy()).toBeLessThan(400);
    expect(cluster.latest.voters).toHaveLength(3);
  });

  test('founders whose lists overlap never found two clusters', async () => {
    for (let seed = 1; seed <= 20; seed++) {
      const cluster = new MembershipCluster(seed);
      cluster.network.weather.delayMaxMs = 30;
      cluster.network.partition(['a:7400'], ['b:7400']);
      for (const id of ['a', 'b', 'c', 'd']) cluster.add(id, { join: ['c:7400', 'd:7400'], expect: 3 });
      await cluster.scheduler.run(2000);
      cluster.network.heal();
      await cluster.healthy();
      expect(new Set(cluster.nodes.map((node) => node.topology.cluster)).size).toBe(1);
    }
  });

  test("a wiped node with a founder's command line replaces its old self, and is in sync for nothing", async () => {
    const cluster = await MembershipCluster.of(3);
    const { cluster: id } = cluster.latest;
    const [node] = cluster.nodes;
    node.kill();
    for (const other of cluster.nodes) other.movesSlots = false;
    node.wipe();
    node.start();
    await cluster.scheduler.until(() => node.isServing);
    expect(node.topology.cluster).toBe(id);
    expect(node.topology.inSync.flat()).not.toContain('n1');
    await cluster.scheduler.until(() => node.status.votersInPlace);
    expect(cluster.latest.voters.map(({ folder }) => folder)).toContain(node.identity.folder);
  });
});

describe('with a long join list', () => {
  const ids = Array.from({ length: 20 }, (_, at) => `n${at + 1}`);
  const options = { join: ids.map((id) => `${id}:7400`), expect: ids.length, settings: { slots: 64 } };

  /** The addresses that the node dials from now on. */
  function dialsOf({ endpoint }) {
    const addresses = new Set();
    const dial = endpoint.dial.bind(endpoint);
    endpoint.dial = (address, channel) => dial(addresses.add(address) && address, channel);
    return addresses;
  }

  test('founders in any order meet through the lowest id, and the others dial few', async () => {
    for (let seed = 1; seed <= 3; seed++) {
      const cluster = new MembershipCluster(seed);
      const dials = [];
      for (const id of shuffled(ids, cluster.random)) {
        dials.push(dialsOf(cluster.add(id, options)));
        if (seed > 1) await cluster.scheduler.run(100 * cluster.random());
      }
      expect(await cluster.healthy()).toBeLessThan(1500);
      expect(cluster.latest.members.filter(({ hasFounded }) => hasFounded)).toHaveLength(ids.length);
      if (seed === 1) expect(dials.filter(({ size }) => size > 8)).toHaveLength(1);
    }
  });

  test('new nodes that are enough to found join the cluster at the end of the list', async () => {
    const cluster = new MembershipCluster();
    const last = cluster.add('n20', { settings: options.settings });
    await cluster.healthy();
    const { cluster: id } = last.topology;
    cluster.network.partition(['n1:7400', 'n2:7400', 'n3:7400'], options.join.slice(3, -1));
    for (const node of ids.slice(0, 3)) cluster.add(node, { ...options, expect: 3 });
    await cluster.healthy();
    expect(cluster.nodes.map((node) => node.topology.cluster)).toEqual([id, id, id, id]);
  });

  test('a node that expects only itself founds, though it meets a lower id', async () => {
    const cluster = new MembershipCluster();
    for (const id of ['n1', 'n2']) cluster.add(id, { ...options, expect: undefined });
    cluster.add('n3', { ...options, expect: 1 });
    await cluster.healthy();
  });

  test('a founder does not wait for an unlisted node that it met while it had a lead, and that is gone', async () => {
    const cluster = new MembershipCluster();
    const few = { ...options, expect: 4 };
    const lead = cluster.add('n1', { ...few, expect: ids.length });
    cluster.add('n2', few);
    const stranger = cluster.add('z', { ...few, join: ['n2:7400'] });
    const dials = dialsOf(cluster.nodes[1]);
    await cluster.scheduler.until(() => dials.has(stranger.address), 600_000);
    await cluster.scheduler.run(100);
    stranger.kill();
    await cluster.scheduler.run(6000);
    lead.kill();
    for (const id of ['n3', 'n4', 'n5']) cluster.add(id, few);
    await cluster.healthy();
  });

  test('an older copy meets a witness that was out of reach when both started', async () => {
    const cluster = await MembershipCluster.of(ids.length, options, 3);
    const contacts = contactsOf(cluster.latest);
    const [copy, witness, other] = cluster.nodes.filter(({ address }) => !contacts.includes(address));
    const marksAt = (batch) => new Map([[copy.identity.incarnation, batch]]);
    const none = { written: new Map(), backedUp: new Map(), witnessed: new Map() };
    copy.options = { ...options, marks: { ...none, written: marksAt(1) } };
    witness.options = { ...options, marks: { ...none, witnessed: marksAt(2) } };
    for (const node of cluster.nodes) node.kill();
    cluster.network.partition([copy.address], [witness.address]);
    for (const node of [other, copy, witness]) node.start();
    await cluster.scheduler.run(5000);
    cluster.network.heal();
    await cluster.scheduler.until(() => copy.warnings.some((it) => it.includes('older copy')), 3000);
  });

  test.each(['does not list', 'is cut off from'])('nobody pledges to a founder that %s their cluster', async (how) => {
    const cluster = new MembershipCluster();
    const last = cluster.add('n20', { settings: options.settings });
    await cluster.healthy();
    const { cluster: id } = last.topology;
    if (how === 'is cut off from') cluster.network.partition(['n1:7400'], [last.address]);
    cluster.add('n1', { ...options, expect: 3, join: options.join.slice(0, how === 'does not list' ? 3 : undefined) });
    for (const node of ['n2', 'n3']) cluster.add(node, { ...options, expect: 3 });
    await cluster.scheduler.run(5000);
    cluster.network.heal();
    await cluster.healthy();
    expect(cluster.nodes.map((node) => node.topology.cluster)).toEqual([id, id, id, id]);
  });

  test('all come back after an outage, though one stays away', async () => {
    const cluster = await MembershipCluster.of(ids.length, options);
    const isVoter = ({ identity }) => cluster.latest.voters.some(({ id }) => id === identity.id);
    const away = cluster.nodes.filter((node) => !isVoter(node))[0];
    for (const node of cluster.nodes) node.kill();
    for (const node of cluster.nodes) if (node !== away) node.start();
    await cluster.scheduler.until(() => cluster.running.every((node) => node.isServing), 3000);
  });
});

describe('joining', () => {
  test('a renewal from an unknown node is a join, and the node is quiet for a quiet period before it serves', async () => {
    const cluster = await MembershipCluster.of(3);
    const node = cluster.add('n4', { join: [cluster.followers[0].address] });
    await cluster.scheduler.until(() => node.topology);
    expect(memberOf(node.topology, 'n4').state).toBe('quiet');
    expect(node.topology.plan.owners).toContain('n4');
    expect(await cluster.scheduler.until(() => node.topology.owners.includes('n4'))).toBeGreaterThan(1190);
    await cluster.healthy();
  });

  test('a join name is tried in full, and resolved afresh', async () => {
    const cluster = await MembershipCluster.of(1);
    let rounds = 0;
    const resolve = async () => {
      if (++rounds === 1) throw new Error('no such name');
      return rounds < 4 ? ['gone:7400'] : ['gone:7400', 'n1:7400'];
    };
    cluster.add('n2', { join: ['mesh:7400'], resolve });
    await cluster.healthy();
    expect(cluster.latest.members).toHaveLength(2);
  });
});

describe('a node is refused with the reason, and changes nothing', () => {
  async function refusal(cluster, node) {
    const { epoch } = cluster.nodes[0].topology;
    await cluster.scheduler.until(() => node.failure, 3000);
    await cluster.scheduler.run(1500);
    expect(cluster.nodes[0].topology.epoch).toBe(epoch);
    return node.failure.message;
  }

  test('for a duplicate id', async () => {
    const cluster = await MembershipCluster.of(3);
    const twin = cluster.add('n2', { identity: { address: 'twin:7400' } });
    expect(await refusal(cluster, twin)).toBe('a node named "n2" is running at n2:7400; choose another --id');
  });

  test("for a copy of a running node's folder", async () => {
    const cluster = await MembershipCluster.of(3);
    const twin = cluster.add('n2', { identity: { ...cluster.nodes[1].identity, address: 'twin:7400' } });
    expect(await refusal(cluster, twin)).toContain('is running at n2:7400');
  });

  test('for other settings', async () => {
    const cluster = await MembershipCluster.of(3);
    const node = cluster.add('n4', { settings: { copies: 3 } });
    expect(await refusal(cluster, node)).toContain('given --copies 3, but the cluster has 2');
    expect(node.durable.bytes).toBeUndefined();
  });

  test('for a capacity that is no number', async () => {
    const cluster = await MembershipCluster.of(1);
    const node = cluster.add('n2', { identity: { capacity: Number.NaN } });
    expect(await refusal(cluster, node)).toContain('a capacity is a number');
  });

  test("for another cluster's folder", async () => {
    const cluster = await MembershipCluster.of(3);
    const stranger = cluster.add('stranger', { join: [] });
    await cluster.scheduler.until(() => stranger.isServing);
    stranger.kill();
    stranger.options = { join: ['n1:7400'] };
    stranger.start();
    expect(await refusal(cluster, stranger)).toContain(`n1:7400 is in cluster ${cluster.latest.cluster}`);
    expect(stranger.topology).toBeUndefined();
  });

  test('for another protocol version', async () => {
    const cluster = await MembershipCluster.of(1);
    const node = cluster.add('n2');
    // The handshake compares versions, and closes the link with the reason.
    node.endpoint.dial = () => {
      const link = { send() {}, close() {} };
      node.clock.soon(() => link.onClose(new SlotmeshError('REFUSED', 'it speaks protocol version 99')));
      return link;
    };
    expect(await refusal(cluster, node)).toContain('cannot join n1:7400: it speaks protocol version 99');
  });

  test('for holding only a token', async () => {
    const cluster = await MembershipCluster.of(1);
    const client = cluster.network.attach('client:1', new SimulatedClock(cluster.scheduler), 'token');
    let isClosed = false;
    client.dial('n1:7400', 'membership').onClose = () => {
      isClosed = true;
    };
    expect(await cluster.scheduler.until(() => isClosed)).toBeLessThan(10);
  });
});

describe('leaving', () => {
  test.each([2, 3])(
    'a keeper that stops, in a cluster of %i, hands on its role and its slots with no quiet',
    async (n) => {
      const cluster = await MembershipCluster.of(n);
      const { keeper } = cluster;
      await cluster.scheduler.settle(keeper.stop(), 20);
      expect(await cluster.scheduler.until(() => cluster.keeper !== keeper && cluster.isAllServed())).toBeLessThan(150);
      expect(keeper.timesDown).toBe(0);
      keeper.start();
      await cluster.healthy();
    },
  );

  test('nodes that all stop at once finish by the deadline, and come back', async () => {
    const cluster = await MembershipCluster.of(5);
    await cluster.scheduler.settle(Promise.all(cluster.nodes.map((node) => node.stop())), 1700);
    for (const node of cluster.nodes) node.start();
    await cluster.healthy();
  });

  test('a cluster shrinks to one node by leave, and a removed node is told and stays out', async () => {
    const cluster = await MembershipCluster.of(5);
    const last = cluster.nodes.at(-1);
    const leave = (node) => cluster.scheduler.settle(last.membership.request({ kind: 'leave', node }));
    for (const node of cluster.nodes.slice(0, -1)) {
      await leave(node.identity.id);
      await cluster.scheduler.until(() => node.isRemoved, 2000);
    }
    await expect(leave('n5')).rejects.toThrow('no other node can hold them');
    const [first] = cluster.nodes;
    first.isRemoved = false;
    first.start();
    await cluster.scheduler.until(() => first.isRemoved);
    await cluster.healthy();
    expect(cluster.latest.members.map(({ id }) => id)).toEqual(['n5']);
  });

  test('a forced leave of a node that has just died waits for the verdict', async () => {
    const cluster = await MembershipCluster.of(4, { settings: { slots: 16, copies: 1 } });
    cluster.nodes[3].kill();
    await cluster.scheduler.run(300);
    const leave = (more) =>
      cluster.scheduler.settle(cluster.keeper.membership.request({ kind: 'leave', node: 'n4', force: true, ...more }));
    await expect(leave()).rejects.toThrow('n4 holds the last up-to-date copy of 4 slots');
    await leave({ acceptLoss: true });
    await cluster.healthy();
  });
});

describe('the keeper', () => {
  /** Notes the messages, not the replies, that nodes send. */
  function record(cluster) {
    const sent = [];
    cluster.network.onTraffic = (address, way, frame) => {
      const [number, body] = decode(frame);
      if (number >= 0) sent.push({ address, way, atMs: cluster.scheduler.nowMs, bytes: frame.length, ...body });
    };
    return sent;
  }

  test('hears renewals at random intervals, and an idle cluster writes nothing and sends no topology', async () => {
    const cluster = await MembershipCluster.of(3);
    await cluster.scheduler.run(1000);
    const writes = () => cluster.nodes.map(({ durable }) => durable.writes);
    const before = writes();
    const sent = record(cluster);
    await cluster.scheduler.run(10_000);
    const times = sent.filter(({ kind, address }) => kind === 'renew' && address === 'n2:7400').map(({ atMs }) => atMs);
    const gaps = times.slice(1).map((atMs, at) => Math.round(atMs - times[at]));
    expect(Math.max(...gaps)).toBeLessThanOrEqual(200);
    expect(new Set(gaps).size).toBeGreaterThan(20);
    expect(writes()).toEqual(before);
    expect(Math.max(...sent.map(({ bytes }) => bytes))).toBeLessThan(200);
  });

  test('rebuilds its picture for two renewal periods after taking over, before it admits anybody or evicts the silent', async () => {
    const cluster = await MembershipCluster.of(3);
    const { keeper } = cluster;
    keeper.kill({ reset: false });
    cluster.add('n4');
    await cluster.scheduler.until(() => cluster.keeper !== keeper);
    const { members } = cluster.latest;
    const hasChanged = () => cluster.latest.members.some((member, at) => member.state !== members[at]?.state);
    expect(await cluster.scheduler.until(hasChanged)).toBeGreaterThan(390);
  });

  test('sends changes in waves of bounded size, and not to the failed', async () => {
    const cluster = await MembershipCluster.of(12, { experiment: { waveSize: 4 } });
    for (const node of cluster.nodes) node.movesSlots = false;
    const victim = cluster.nodes.at(-1);
    await cluster.scheduler.run(100);
    const sent = record(cluster);
    cluster.network.cut(victim.address, cluster.keeper.address);
    await cluster.scheduler.until(() => cluster.latest.quiet.length > 0);
    await cluster.scheduler.run(50);
    const waves = sent.filter(({ kind }) => kind === 'changes');
    const sizes = new Map();
    for (const { atMs } of waves.filter(({ way }) => way === 'sent')) sizes.set(atMs, (sizes.get(atMs) ?? 0) + 1);
    // The keeper's own node is in the first wave, but not on the network.
    expect([...sizes.values()]).toEqual([3, 4, 3]);
    expect(waves.map(({ address }) => address)).not.toContain(victim.address);
  });

  test('sends the whole topology to a node whose own comes out different', async () => {
    const cluster = await MembershipCluster.of(3);
    const node = cluster.add('n4', { experiment: { replay: () => undefined } });
    await cluster.healthy();
    expect(node.warnings.join()).toContain('fetching the whole');
    expect(node.timesDown).toBe(0);
  });

  test('agrees changes that arrive together in one write, within a few milliseconds', async () => {
    const cluster = await MembershipCluster.of(3);
    await cluster.scheduler.run(100);
    const { writes } = cluster.keeper.durable;
    const { membership } = cluster.keeper;
    const sets = Array.from({ length: 20 }, (_, value) => ({
      kind: 'set',
      key: `k${value}`,
      expected: undefined,
      value,
    }));
    await cluster.scheduler.settle(Promise.all(sets.map((set) => membership.request(set))), 5);
    expect(cluster.keeper.topology.values.size).toBe(20);
    expect(cluster.keeper.durable.writes - writes).toBe(1);
  });

  test('applies a command once, though it dies before it can answer', async () => {
    const cluster = await MembershipCluster.of(3);
    const { keeper, followers } = cluster;
    const { owners } = cluster.latest.plan;
    const other = owners.findIndex((owner) => owner !== owners[0]);
    await cluster.scheduler.run(100);
    const { writes } = followers[1].durable;
    const swapped = followers[0].membership.request({ kind: 'swap', pairs: [[0, other]] });
    await cluster.scheduler.until(() => followers[1].durable.writes > writes);
    keeper.kill();
    await cluster.scheduler.settle(swapped);
    expect(followers[0].topology.plan.owners[0]).toBe(owners[other]);
  });
});
