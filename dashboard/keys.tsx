import type { VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import { count, percent } from './format.ts';
import { Bar, Card, NodeName, Table } from './parts.tsx';

interface KeysProps {
  readonly status: ClusterStatus;
  onPick(key: string): void;
}

export function Units({ app }: { app: AppOutline | undefined }): VNode {
  return (
    <Card title="Units" note={app?.topics.length ? `topics: ${app.topics.join(', ')}` : ''} span={4}>
      <Table head={['Unit', 'Takes']} empty="No app is running.">
        {(app?.units ?? []).map(({ name, hasState, events }) => (
          <tr key={name}>
            <td>
              {name}
              {hasState && <span class="tag">state</span>}
            </td>
            <td class="wrap">
              {events.map((event) => (
                <code class="chip" key={event}>
                  {event}
                </code>
              ))}
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

export function HotKeys({ status: { hotKeys }, onPick }: KeysProps): VNode {
  return (
    <Card title="Hot keys" note="by the time that they take" span={4}>
      <Table head={['Key', 'Node', '#Events/s', 'Time']} empty="No key stands out.">
        {hotKeys.map(({ key, node, eventsPerSecond, busy, tooHot }) => (
          <tr key={`${node} ${key}`}>
            <td>
              <KeyButton name={key} onPick={onPick} />
              {tooHot && <span class="tag warn">too hot</span>}
            </td>
            <td>
              <NodeName id={node} />
            </td>
            <td class="number">{count(eventsPerSecond)}</td>
            <td title={`${percent(busy)} of its node's time`}>
              <Bar part={busy / hotKeys[0]!.busy} node={node} />
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

export function Backlogs({ status: { backlogs }, onPick }: KeysProps): VNode {
  return (
    <Card title="Backlogs" note="the longest mailboxes" span={4}>
      <Table head={['Key', '#Events waiting']} empty="No event is waiting for its key.">
        {backlogs.map(({ key, events }) => (
          <tr key={key}>
            <td>
              <KeyButton name={key} onPick={onPick} />
            </td>
            <td class="number">{count(events)}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

export function KeyButton({ name, onPick }: { name: string; onPick(key: string): void }): VNode {
  return (
    <button type="button" class="key" title={name} onClick={() => onPick(name)}>
      {name}
    </button>
  );
}
