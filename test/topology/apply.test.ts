import { describe, expect, test } from 'vitest';
import { apply } from '../../src/topology/apply.ts';
import { decodeTopology, encodeTopology } from '../../src/topology/encoding.ts';
import { isHealthy } from '../../src/topology/health.ts';
import { History } from '../../src/topology/history.ts';
import { foundTopology, voterOf } from '../../src/topology/members.ts';
import { foundingSettings } from '../../src/topology/settings.ts';
import { memberOf, wantedCopies } from '../../src/topology/topology.ts';
import { nextVoters } from '../../src/topology/voters.ts';

const identity = (id, more = {}) => {
  const ids = { incarnation: `${id}-1`, folder: `${id}-folder`, copy: `${id}-copy` };
  return { id, ...ids, address: `${id}:7400`, host: id, zone: '', capacity: 1, ...more };
};
const founded = (ids, settings = {}) =>
  foundTopology(
    'cluster',
    foundingSettings({ slots: 60, ...settings }),
    [...ids].map((id) => identity(id)),
  );
const incarnation = (node) => ({ node, incarnation: `${node}-1` });
const down = (node) => ({ kind: 'down', ...incarnation(node) });
const restart = (id, more = {}, replaces = `${id}-1`) => {
  return { kind: 'join', identity: identity(id, { incarnation: `${id}-2`, ...more }), replaces };
};
const command = (command) => ({ kind: 'command', id: JSON.stringify(command), command });
const after = (topology, ...changes) => changes.reduce(apply, topology);
const slotsOf = (topology, id) => topology.owners.flatMap((owner, slot) => (owner === id ? [slot] : []));
const status = { keeper: 'a', voters: [], votersInPlace: true, waitingFor: undefined };

test('founders are up and in sync, which is healthy only while there is a keeper', () => {
  const topology = founded('abc');
  expect(topology.inSync).toEqual(topology.owners.map((_, slot) => wantedCopies(topology, slot)));
  expect(isHealthy(topology, status)).toBe(true);
  expect(isHealthy(topology, { ...status, keeper: undefined })).toBe(false);
  expect(isHealthy(apply(topology, down('b')), status)).toBe(false);
});

test('bad founding settings are refused by their flag', () => {
  expect(() => foundingSettings({ minCopies: 3 })).toThrow('--min-copies must be a whole number from 1 to 2: 3');
});

describe('an arrange', () => {
  const topology = founded('abc');
  const [slot] = slotsOf(topology, 'a');
  const backup = topology.backups[slot][0];
  const third = backup === 'b' ? 'c' : 'b';
  const arrange = (owner, kind, node, number = 1) => {
    return { kind: 'arrange', ...incarnation(owner), number, edits: [{ kind, ...incarnation(node), slots: [slot] }] };
  };

  test('admits, switches and expels', () => {
    const next = after(topology, arrange('a', 'admit', third), arrange('a', 'switch', third, 2));
    expect(after(next, arrange(third, 'expel', 'a')).inSync[slot]).toEqual([backup, third]);
    expect(next.owners[slot]).toBe(third);
  });

  test.each([
    ['from another than the owner', arrange(third, 'admit', third)],
    ['that expels the owner', arrange('a', 'expel', 'a')],
    ['that switches to a node out of sync', arrange('a', 'switch', third)],
  ])('%s is numbered, and leaves the very same tables', (_, change) => {
    const next = apply(topology, change);
    expect([next.epoch, memberOf(next, change.node).arranged]).toEqual([2, 1]);
    expect(next.owners).toBe(topology.owners);
    expect(next.inSync).toBe(topology.inSync);
  });

  test('counts once, and not from or towards an incarnation that is down', () => {
    const once = apply(topology, arrange('a', 'expel', backup));
    expect(apply(once, arrange('a', 'admit', backup))).toBe(once);
    expect(after(topology, down('a'), arrange('a', 'expel', backup)).epoch).toBe(2);
    expect(after(topology, down(third), arrange('a', 'admit', third)).inSync).toBe(topology.inSync);
  });
});

describe('a member that goes down', () => {
  test('stays in sync and in the plan, while its slots go quiet to in-sync members', () => {
    const topology = founded('abc');
    const next = apply(topology, down('a'));
    expect(next.quiet).toEqual([{ incarnation: 'a-1', slots: slotsOf(topology, 'a') }]);
    for (const slot of slotsOf(topology, 'a')) expect(next.owners[slot]).toBe(topology.backups[slot][0]);
    expect(next.inSync).toBe(topology.inSync);
    expect(next.plan).toBe(topology.plan);
  });

  test('has its slots spread over the copies', () => {
    expect(slotsOf(apply(founded('abc', { copies: 3 }), down('a')), 'b')).toHaveLength(30);
  });

  test('needs no quiet if it stopped, or its folder joined again', () => {
    expect(apply(founded('abc'), { kind: 'stop', ...incarnation('a') }).quiet).toEqual([]);
    expect(after(founded('abc'), down('a'), restart('a')).quiet).toEqual([]);
    expect(after(founded('abc'), down('a'), restart('a', { folder: 'new', copy: 'new' })).quiet).toHaveLength(1);
  });

  test('keeps slots that nobody alive holds, for the first in-sync member that returns', () => {
    const outage = after(founded('ab'), down('a'), down('b'));
    expect(slotsOf(outage, 'b')).toHaveLength(60);
    const next = apply(outage, restart('a'));
    expect(slotsOf(next, 'a')).toHaveLength(60);
    expect(next.quiet.map(({ incarnation }) => incarnation)).toEqual(['b-1']);
  });

  test('never comes back in that incarnation, and an overtaken join changes nothing', () => {
    const gone = apply(founded('abc'), down('a'));
    expect(apply(gone, restart('a', { incarnation: 'a-1' }))).toBe(gone);
    const back = apply(gone, restart('a', { incarnation: 'a-3' }));
    expect(apply(back, restart('a'))).toBe(back);
  });
});

describe('lost data', () => {
  const topology = founded('ab', { copies: 1 });
  const slots = slotsOf(topology, 'a');
  const wiped = apply(topology, restart('a', { copy: 'other' }));

  test('strands its slots until that copy is back', () => {
    expect(wiped.stranded).toMatchObject([{ node: 'a', copy: 'a-copy', slots }]);
    expect(slotsOf(wiped, '')).toEqual(slots);
    const restored = apply(wiped, restart('a', { incarnation: 'a-3' }, 'a-2'));
    expect([slotsOf(restored, 'a'), restored.stranded, restored.births]).toEqual([slots, [], topology.births]);
  });

  test('is done without only when the operator accepts the loss', () => {
    const leave = { kind: 'leave', node: 'a', force: true };
    for (const before of [wiped, apply(topology, down('a'))]) {
      expect(() => apply(before, command(leave))).toThrow('a holds the last up-to-date copy of 30 slots');
      const next = apply(before, command({ ...leave, acceptLoss: true }));
      expect(slotsOf(next, 'b')).toHaveLength(60);
      expect([next.stranded, next.births, next.rewoundAt]).toEqual([[], topology.births, next.epoch]);
    }
  });

  test('in memory restarts empty by itself, once nothing can come back', () => {
    const volatile = founded('ab', { copies: 1, durability: 'memory' });
    expect(apply(volatile, restart('a', { copy: 'other' })).births[slots[0]]).toBe(2);
    const gone = apply(volatile, down('a'));
    expect(gone.owners[slots[0]]).toBe('a');
    const retire = { kind: 'retire', incarnations: [incarnation('a')] };
    expect(apply(gone, retire).owners[slots[0]]).toBe('b');
    expect(after(topology, down('a'), retire).owners[slots[0]]).toBe('a');
  });
});

test('slots that never had an owner are given to the first member with any capacity', () => {
  const empty = foundTopology('cluster', foundingSettings({ slots: 60 }), [identity('gateway', { capacity: 0 })]);
  expect(slotsOf(apply(empty, { kind: 'join', identity: identity('a'), replaces: undefined }), 'a')).toHaveLength(60);
});

describe('commands', () => {
  test("an operator's capacity outlasts a restart, unless the node declares a new one", () => {
    const resized = apply(founded('ab'), command({ kind: 'capacity', node: 'a', capacity: 2 }));
    expect(resized.plan.owners.filter((owner) => owner === 'a')).toHaveLength(40);
    expect(memberOf(apply(resized, restart('a')), 'a').capacity).toBe(2);
    expect(memberOf(apply(resized, restart('a', { capacity: 5 })), 'a').capacity).toBe(5);
  });

  test.each([
    [{ kind: 'leave', node: 'a' }, 'could not keep --min-copies 2'],
    [{ kind: 'leave', node: 'z' }, 'no node is named "z"'],
    [{ kind: 'capacity', node: 'a', capacity: 0 }, 'add a node first'],
    [{ kind: 'capacity', node: 'a', capacity: -1 }, 'a capacity is a number'],
    [{ kind: 'capacity', node: 'a', capacity: 1e-320 }, 'a capacity is a number'],
    [{ kind: 'capacity', node: 'a', capacity: 1e10 }, 'a capacity is a number'],
    [{ kind: 'swap', pairs: [[0, 60]] }, 'from 0 to 59'],
    [{ kind: 'swap', pairs: [[0]] }, 'pairs of slots'],
    [{ kind: 'set', key: 'code', expected: 1, value: 2 }, 'was changed meanwhile'],
  ])('%j is refused', (refused, reason) => {
    expect(() => apply(founded('ab', { minCopies: 2 }), command(refused))).toThrow(reason);
  });

  test('values are compared, set, deleted and bounded', () => {
    const set = (expected, value) => command({ kind: 'set', key: 'code', expected, value });
    const next = after(founded('a'), set(undefined, { version: 1 }), set({ version: 1 }, { version: 2 }));
    expect(next.values.get('code')).toEqual({ version: 2 });
    expect(apply(next, set({ version: 2 }, undefined)).values.size).toBe(0);
    expect(() => apply(next, set({ version: 2 }, 'x'.repeat(70_000)))).toThrow('over 65536 bytes');
  });
});

test.each([
  [[1], 'a'],
  [[1, 0, 0], 'a'],
  [[1, 1], 'ab'],
  [[1, 1, 0], 'abc'],
  [[0, 0, 1, 1, 1], 'cde'],
  [[1, 1, 1, 1], 'abc'],
  [[1, 1, 1, 1, 1, 1, 1], 'abcde'],
])('members of capacities %j end up with the voters %s, one step at a time', (capacities, expected) => {
  const members = capacities.map((capacity, at) => identity('abcdefg'[at], { capacity }));
  let topology = foundTopology('cluster', foundingSettings({ slots: 8 }), members, [voterOf(members[0])]);
  for (let voters = nextVoters(topology); voters; voters = nextVoters(topology)) {
    expect(Math.abs(voters.length - topology.voters.length)).toBe(1);
    topology = apply(topology, { kind: 'voters', voters });
  }
  expect(
    topology.voters
      .map(({ id }) => id)
      .sort()
      .join(''),
  ).toBe(expected);
});

test('a voter that leaves keeps its vote until its successor has one', () => {
  const members = [...'abcd'].map((id) => identity(id, {}));
  const founding = foundTopology('cluster', foundingSettings({ slots: 8 }), members, members.slice(0, 3).map(voterOf));
  let topology = { ...founding, members: founding.members.map((it) => ({ ...it, departing: it.id === 'b' })) };
  const steps = [];
  for (let voters = nextVoters(topology); voters; voters = nextVoters(topology)) {
    steps.push(voters.map(({ id }) => id).join(''));
    topology = { ...topology, voters };
  }
  expect(steps).toEqual(['abcd', 'acd']);
});

test('a topology comes back whole from about nine bytes a slot', () => {
  const value = new Map([['when', new Date(5)]]);
  const set = command({ kind: 'set', key: '__proto__', expected: undefined, value });
  const topology = after(founded('abc', { slots: 4096 }), set, restart('c', { copy: 'other' }));
  const bytes = encodeTopology(topology);
  expect(decodeTopology(new Uint8Array(bytes))).toEqual(topology);
  expect(encodeTopology(decodeTopology(bytes)).equals(bytes)).toBe(true);
  expect(bytes.length).toBeLessThan(4096 * 10);
  expect(() => decodeTopology(bytes.subarray(0, 5000))).toThrow('past the end');
});

test('the history says what changed and when, and is bounded', () => {
  const history = new History();
  const topology = founded('ab');
  history.record(topology, 1);
  const gone = apply(topology, down('b'));
  expect(history.record(gone, 2)).toEqual([{ wallMs: 2, epoch: 2, node: 'b', what: 'is down' }]);
  expect(history.record(apply(gone, restart('b', { copy: 'new' })), 3)[0].what).toBe('returned without its data');
  for (let count = 0; count < 600; count++) history.record(count % 2 ? topology : gone, count);
  expect(history.entries).toHaveLength(500);
});
