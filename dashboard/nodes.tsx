import type { VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import { isIdle } from './coverage.ts';
import { compact, count, percent } from './format.ts';
import { Bar, Card, NodeName, Table } from './parts.tsx';

const tones = { up: 'good', quiet: 'warn', leaving: 'warn', down: 'bad' };

export function Nodes({ status, onPoint }: { status: ClusterStatus; onPoint(node?: string): void }): VNode {
  const head = ['Node', 'State', '#Capacity', '#Share', '#Slots', '#Copies', '#Events/s', 'Load'];
  return (
    <Card title="Nodes" note="point at one, or tab to it, to pick out its slots" span={7}>
      <Table head={head} empty="No node is listed.">
        {status.nodes.map((node) => (
          <tr
            key={node.id}
            tabIndex={0}
            onPointerEnter={() => onPoint(node.id)}
            onPointerLeave={() => onPoint()}
            onFocus={() => onPoint(node.id)}
            onBlur={() => onPoint()}
          >
            <td class="lead">
              <NodeName id={node.id} />
              {node.id === status.keeper ? (
                <span class="tag">keeper</span>
              ) : (
                node.voter && <span class="tag">voter</span>
              )}
              <small>{[node.address, node.zone].filter(Boolean).join(' · ')}</small>
            </td>
            <td>
              <span class={`pill ${isIdle(node) ? 'warn' : tones[node.state]}`}>
                {node.silent ? 'silent' : isIdle(node) ? 'no lease' : node.state}
              </span>
            </td>
            <td class="number">{compact(node.capacity)}</td>
            <td class="number">{count(node.share)}</td>
            <td class="number">{count(node.slots)}</td>
            <td class="number">{count(node.copies)}</td>
            <td class="number">{count(node.eventsPerSecond)}</td>
            <td class="meter" title="Of one core">
              <Bar part={node.load ?? 0} node={node.id} />
              {percent(node.load)}
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}
