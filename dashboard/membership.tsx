import type { VNode } from 'preact';
import type { GroupLayout, Layout } from '../src/gateway/layout.ts';
import { time } from './format.ts';
import { Card, NodeName, Table } from './parts.tsx';

export function Directory({ layout, hops }: { layout: Layout; hops: number }): VNode {
  return (
    <Card title="Directory" note={`any node in ${hops} hops at most; ★ is a super node`} span={6}>
      <div class="scroll tree">
        <ul>
          <Group group={layout.directory} />
        </ul>
      </div>
    </Card>
  );
}

function Group({ group: { members, children } }: { group: GroupLayout }): VNode {
  return (
    <li>
      <div class="group">
        {members.map(({ id, isSuper }) => (
          <span key={id}>
            <NodeName id={id} />
            {isSuper && ' ★'}
          </span>
        ))}
      </div>
      {children.length > 0 && (
        <ul>
          {children.map((child) => (
            <Group key={child.members[0]?.id} group={child} />
          ))}
        </ul>
      )}
    </li>
  );
}

export function History({ layout: { history, node } }: { layout: Layout }): VNode {
  return (
    <Card title="Membership history" note={`since ${node} started`} span={6}>
      <Table head={['Time', 'What happened', '#Epoch']} empty="Nothing yet.">
        {history.toReversed().map(({ wallMs, epoch, node: id, what }) => (
          <tr key={`${epoch} ${id} ${what}`}>
            <td class="dim" title={new Date(wallMs).toLocaleString()}>
              {time(wallMs)}
            </td>
            <td class="wrap">
              <NodeName id={id} /> <span class={what === 'is down' ? 'alarming' : undefined}>{what}</span>
            </td>
            <td class="number dim">{epoch}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}
