import type { VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import type { Query } from './api.ts';
import { nothing } from './coverage.ts';
import { count, percent } from './format.ts';
import { Bar, Card, NodeName, Table } from './parts.tsx';
import { linkTo } from './place.ts';
import { type Reading, Shown } from './reading.tsx';

export function Units({ app }: { app: Reading<AppOutline> }): VNode {
  const topics = app.value?.topics ?? [];
  return (
    <Card title="Units" note={topics.length > 0 && `topics: ${topics.join(', ')}`} span={4}>
      <Shown reading={app}>
        {({ units }) => (
          <Table head={['Unit', 'Takes']} empty="No app is running.">
            {units.map(({ name, hasState, isWorkflow, events }) => (
              <tr key={name}>
                <td>
                  {hasState ? (
                    <a href={linkTo({ view: isWorkflow ? 'workflows' : 'state', unit: name })}>{name}</a>
                  ) : (
                    name
                  )}
                  {hasState && <span class="tag">{isWorkflow ? 'workflow' : 'state'}</span>}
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
        )}
      </Shown>
    </Card>
  );
}

export function HotKeys({ status }: { status: ClusterStatus }): VNode {
  return (
    <Card title="Hot keys" note="by their part of a node's time" span={5}>
      <Table head={['Key', 'Node', '#Events/s', 'Time']} empty={nothing(status, 'No key stands out')}>
        {status.hotKeys.map(({ key, node, eventsPerSecond, busy, tooHot }) => (
          <tr key={`${node} ${key}`}>
            <td class="wrap">
              <KeyLink name={key} />
              {tooHot && <span class="tag warn">too hot</span>}
            </td>
            <td>
              <NodeName id={node} />
            </td>
            <td class="number">{count(eventsPerSecond)}</td>
            <td class="meter">
              <Bar part={busy / status.hotKeys[0]!.busy} node={node} />
              {percent(busy)}
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

export function Backlogs({ status }: { status: ClusterStatus }): VNode {
  return (
    <Card title="Backlogs" note="the longest mailboxes" span={3}>
      <Table head={['Key', '#Events waiting']} empty={nothing(status, 'No event is waiting for its key')}>
        {status.backlogs.map(({ key, events }) => (
          <tr key={key}>
            <td class="wrap">
              <KeyLink name={key} />
            </td>
            <td class="number">{count(events)}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

export function KeyLink({ name, place = { view: 'state' } }: { name: string; place?: Query }): VNode {
  return (
    <a class="key" href={linkTo({ ...place, key: name })}>
      {name || '""'}
    </a>
  );
}
