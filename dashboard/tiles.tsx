import type { VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import { isPartial } from './coverage.ts';
import { count, duration } from './format.ts';
import { commitMs, type Sample } from './samples.ts';

export function Tiles({ status, before }: { status: ClusterStatus; before: Sample | undefined }): VNode {
  const { nodes, backlog, timers, deadLetters } = status;
  const up = nodes.filter(({ state, silent }) => state === 'up' && !silent).length;
  const total = (value: number): string => `${isPartial(status) ? '≥ ' : ''}${count(value)}`;
  const tiles: [name: string, value: string, isAlarming?: boolean][] = [
    ['Events a second', total(nodes.reduce((sum, node) => sum + (node.eventsPerSecond ?? 0), 0))],
    ['Commit latency', duration(commitMs(nodes, before))],
    ['Nodes up', `${up} of ${nodes.length}`, up < nodes.length],
    ['Backlog', total(backlog)],
    ['Timers', total(timers)],
    ['Dead letters', total(deadLetters), deadLetters > 0],
  ];
  return (
    <dl class="tiles">
      {tiles.map(([name, value, isAlarming]) => (
        <div class="card" key={name}>
          <dt>{name}</dt>
          <dd class={isAlarming ? 'alarming' : undefined}>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
