import type { VNode } from 'preact';
import type { GroupLayout, Layout } from '../src/gateway/dashboard/layout.ts';
import { dateAndTime } from './format.ts';
import { Card, NodeName, Scroll, Table } from './parts.tsx';
import { type Reading, Shown } from './reading.tsx';

export function Directory({ layout, hops }: { layout: Reading<Layout>; hops: number }): VNode {
  return (
    <Card title="Directory" note={`any node in ${hops} hops at most; ★ is a super node`} span={6}>
      <Shown reading={layout}>
        {({ directory }) => (
          <Scroll kind="tree">
            <ul>
              <Group group={directory} />
            </ul>
          </Scroll>
        )}
      </Shown>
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

export function History({ layout }: { layout: Reading<Layout> }): VNode {
  return (
    <Card title="Membership history" note={layout.value && `since ${layout.value.node} started`} span={6}>
      <Shown reading={layout}>
        {({ history }) => (
          <Table head={['Time', 'What happened', '#Epoch']} empty="Nothing yet.">
            {history.toReversed().map(({ wallMs, epoch, node: id, what }) => (
              <tr key={`${epoch} ${id} ${what}`}>
                <td class="dim">{dateAndTime(wallMs)}</td>
                <td class="wrap">
                  <NodeName id={id} /> <span class={what === 'is down' ? 'alarming' : undefined}>{what}</span>
                </td>
                <td class="number dim">{epoch}</td>
              </tr>
            ))}
          </Table>
        )}
      </Shown>
    </Card>
  );
}
