import type { VNode } from 'preact';
import type { Outline } from '../src/directory/messages.ts';
import type { Layout } from '../src/gateway/dashboard/layout.ts';
import { dateAndTime } from './format.ts';
import { Card, NodeName, Scroll, Table } from './parts.tsx';
import { type Reading, Shown, useJson } from './reading.tsx';

/** Each reading asks the first few groups of the tree. */
const directoryPeriodMs = 2000;

export function Directory({ hops }: { hops: number }): VNode {
  const reading = useJson<Outline>('dashboard/directory', directoryPeriodMs);
  return (
    <Card title="Directory" note={`any member in ${hops} hops at most; ★ is a super node`} span={6}>
      <Shown reading={reading}>
        {(top) => (
          <Scroll kind="tree">
            <ul>
              <Group group={top} />
            </ul>
          </Scroll>
        )}
      </Shown>
    </Card>
  );
}

function Group({ group: { superNode, size, members, children } }: { group: Outline }): VNode {
  const more = children.reduce((left, child) => left - child.size, size - members.length);
  return (
    <li>
      <div class="group">
        {[...new Set([superNode, ...members])].map((id) => (
          <span key={id}>
            <NodeName id={id} />
            {id === superNode && ' ★'}
          </span>
        ))}
        {more > 0 && <span>and {more} more</span>}
      </div>
      {children.length > 0 && (
        <ul>
          {children.map((child, at) => (
            <Group key={at} group={child} />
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
