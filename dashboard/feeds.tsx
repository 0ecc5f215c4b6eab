import type { VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import { nothing } from './coverage.ts';
import { age, dateAndTime } from './format.ts';
import { Card, Table } from './parts.tsx';

const tones = { 'caught-up': 'good', behind: 'warn', paused: 'warn', down: 'bad' };
const note = (
  <>
    let go of one that will not return with <code class="chip">slotmesh feeds --forget</code>
  </>
);

export function Feeds({ status }: { status: ClusterStatus }): VNode {
  return (
    <Card title="Feeds" note={note} span={12}>
      <Table
        head={['Feed', 'Event', 'State', 'Time', 'Holds', '#Held for']}
        empty={nothing(status, 'No source or bulk send is known')}
      >
        {status.feeds.map(({ name, isLasting, event, state, time, units, heldMs }) => (
          <tr key={`${isLasting} ${name}`}>
            <td>
              <span class="name">{name}</span>
            </td>
            <td>
              <code class="chip">{event}</code>
            </td>
            <td>
              <span class={`pill ${units.length > 0 || state === 'caught-up' ? tones[state] : 'dim'}`}>{state}</span>
            </td>
            <td class="dim">{dateAndTime(time)}</td>
            <td class="wrap">
              {units.map((unit) => (
                <code class="chip" key={unit}>
                  {unit}
                </code>
              ))}
            </td>
            <td class="number">{age(units.length > 0 ? heldMs : undefined)}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}
