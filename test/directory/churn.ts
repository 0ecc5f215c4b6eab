import { ok } from 'node:assert';
import type { SlotmeshError } from '../../src/base/errors.ts';
import { shuffled } from '../../src/base/random.ts';
import { type MemberTraits, type Process, SimulatedDirectory } from '../simulator/directory.ts';

/** A member that was cut off or paused counts as live again this long afterwards: its lease, and the time to notice. */
const recoveryMs = 6000;
/** A pause up to this costs no lease, wherever it falls between two renewals, so the member counts as live throughout. */
const harmlessMs = 3400;

export interface Tally {
  finds: number;
  locates: number;
  twinsRefused: number;
  mendMs: number;
}

/**
 * Joins, leaves, crashes, pauses, partitions and restarts at random, with lookups all the while. Every answer is
 * checked: it has each member that was live throughout, none that was dead before, and no more hops than the limit.
 */
export async function churn(seed: number, size: number, forMs: number): Promise<Tally> {
  const hopLimit = 2 + (seed % 4);
  const tokenShare = [0, 0.5, 1][seed % 3]!;
  const tree = new SimulatedDirectory(seed, hopLimit);
  const { scheduler, network, random } = tree;
  const tally: Tally = { finds: 0, locates: 0, twinsRefused: 0, mendMs: 0 };
  const any = <T>(items: readonly T[]): T | undefined => items[Math.floor(random() * items.length)];
  const traits = () =>
    ({ role: random() < tokenShare ? 'token' : 'secret', capacity: 1 + (seed % 5) * random() }) as const;
  const troubledUntilMs = new Map<Process, number>();
  const pausedUntilMs = new Map<Process, number>();
  const deadSinceMs = new Map<string, number>();
  const failures: Error[] = [];
  const twins = new Map<Process, { of: Process; atMs: number }>();
  let cutOff: string[] = [];
  const add = (given: MemberTraits): Process => {
    const process = tree.add(given);
    network.partition([process.address], cutOff);
    return process;
  };

  const wasLive = (process: Process, sinceMs: number): boolean =>
    tree.processes.get(process.address) === process &&
    process.joinedMs! <= sinceMs &&
    (troubledUntilMs.get(process) ?? 0) <= sinceMs;
  const trouble = (processes: readonly Process[], ms: number): void => {
    const untilMs = scheduler.nowMs + ms + recoveryMs;
    for (const one of processes) troubledUntilMs.set(one, Math.max(untilMs, troubledUntilMs.get(one) ?? 0));
  };
  const members = (): Process[] => tree.members.filter((one) => !twins.has(one));
  const victim = (): Process | undefined => {
    const leading = members().filter(({ member }) => member.groups.size > 0);
    return (random() < 0.5 ? any(leading) : undefined) ?? any(members());
  };
  const end = (process: Process | undefined, how: (process: Process) => unknown): void => {
    if (!process) return;
    how(process);
    deadSinceMs.set(process.address, scheduler.nowMs);
  };
  const ask = (check: (node: Process, startMs: number) => Promise<void>): void => {
    const node = any(tree.nodes);
    if (!node) return;
    const startMs = scheduler.nowMs;
    check(node, startMs).catch((error: SlotmeshError) => {
      // A lookup may fail, and say so, while one fault follows another. It may not be wrong.
      if (error.code !== 'UNREACHABLE') failures.push(new Error(`seed ${seed}, asked at ${startMs}: ${error.message}`));
    });
  };
  const find = (): void =>
    ask(async ({ directory }, startMs) => {
      const found = new Set((await directory!.find()).map(({ address }) => address));
      const missing = members().find((one) => wasLive(one, startMs) && !found.has(one.address));
      ok(!missing, `find left out ${missing?.id}`);
      ok(![...found].some((address) => deadSinceMs.get(address)! < startMs), 'find has a dead member');
      tally.finds++;
    });
  const locate = (): void =>
    ask(async ({ directory }, startMs) => {
      const target = any(members())!;
      const record = await directory!.locate(target.id).catch((error: SlotmeshError) => {
        if (error.code !== 'NOT_FOUND') throw error;
      });
      ok(record?.address === target.address || !wasLive(target, startMs), `locate missed ${target.id}`);
      ok(!record || record.hops <= hopLimit, `${record?.hops} hops`);
      tally.locates++;
    });
  const restart = (nodes: readonly Process[]): void => {
    const reset = random() < 0.5;
    for (const node of nodes) {
      tree.crash(node, reset);
      scheduler.after(random() * 4000, () => tree.startNode(node.id));
    }
  };
  const twin = (): void => {
    const of = any(members().filter((one) => wasLive(one, scheduler.nowMs)));
    if (!of) return;
    const process = add({ id: of.id, role: 'token' });
    twins.set(process, { of, atMs: scheduler.nowMs });
    scheduler.after(5000, () => {
      if (process.trouble?.code === 'REFUSED') tally.twinsRefused++;
      twins.delete(process);
      end(process, (it) => tree.crash(it));
    });
  };
  const pause = (): void => {
    const [process, ms] = [victim(), random() * 8000];
    if (!process) return;
    if (ms > harmlessMs || pausedUntilMs.get(process)! > scheduler.nowMs - 2000) trouble([process], ms + harmlessMs);
    pausedUntilMs.set(process, scheduler.nowMs + ms);
    process.clock.pause();
    scheduler.after(ms, () => process.clock.resume());
  };
  const reset = (): void => {
    const process = victim();
    process?.endpoint.resetLinks();
    // One that cannot dial again at once is taken for killed.
    if (process)
      trouble(
        tree.members.filter(({ clock }) => clock.state === 'paused'),
        harmlessMs,
      );
  };
  const partition = (): void => {
    if (cutOff.length > 0) return;
    const ms = random() * 12_000;
    const side = shuffled(tree.members, random).slice(0, Math.ceil((random() * size) / 2));
    const addresses = [...tree.processes.keys(), 'n1:7400', 'n2:7400', 'n3:7400'];
    cutOff = side.map(({ address }) => address);
    network.partition(
      cutOff,
      addresses.filter((address) => !cutOff.includes(address)),
    );
    trouble(side, ms);
    scheduler.after(ms, () => {
      network.heal();
      cutOff = [];
    });
  };
  const isQuorate = (): boolean => tree.nodes.length === 3;
  const acts: [weight: number, act: () => unknown][] = [
    [40, find],
    [80, locate],
    [24, () => add(traits())],
    [10, () => end(victim(), (it) => void tree.leave(it))],
    [6, () => end(victim(), (it) => tree.crash(it))],
    [4, () => end(victim(), (it) => tree.crash(it, false))],
    [6, twin],
    [6, reset],
    [2, pause],
    [1, partition],
    [1, () => isQuorate() && restart([any(tree.nodes)!])],
    [0.5, () => isQuorate() && restart(tree.nodes)],
  ];
  const bounds = acts.map((_, at) => acts.slice(0, at + 1).reduce((sum, [weight]) => sum + weight, 0));

  await tree.grow(size, traits);
  scheduler.afterStep = () => {
    if (failures[0]) throw failures[0];
    for (const [{ joinedMs }, { of, atMs }] of twins) ok(!joinedMs || !wasLive(of, atMs), `${of.id} lost its id`);
    if (scheduler.steps % 16 === 0) tree.checkSafety();
  };
  for (const endMs = scheduler.nowMs + forMs; scheduler.nowMs < endMs; await scheduler.run(random() * 200)) {
    const draw = random() * bounds.at(-1)!;
    acts[bounds.findIndex((bound) => draw < bound)]![1]();
  }
  const isCalm = (): boolean =>
    cutOff.length === 0 &&
    isQuorate() &&
    twins.size === 0 &&
    tree.members.every(({ clock }) => clock.state === 'running');
  while (!isCalm()) await scheduler.run(100);
  tally.mendMs = await tree.settled();
  const found = await scheduler.settle(tree.nodes[0]!.directory!.find(), 1000);
  ok(found.length === tree.processes.size, 'find leaves out a member of the mended tree');
  return tally;
}
