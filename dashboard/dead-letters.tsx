import type { VNode } from 'preact';
import type { LetterPreview } from '../src/gateway/dashboard.ts';
import { fetchJson, usePolling } from './api.ts';
import { count, time } from './format.ts';
import { KeyButton } from './keys.tsx';
import { Card, Table } from './parts.tsx';

/** Reading them visits every slot, so it is done only when their number has changed, and this often at most. */
const periodMs = 3000;

export function DeadLetters({ total, onPick }: { total: { current: number }; onPick(key: string): void }): VNode {
  const { value } = usePolling<{ of: number; letters: LetterPreview[] }>(periodMs, async (last) => {
    const of = total.current;
    if (last?.of === of) return undefined;
    return { of, letters: of === 0 ? [] : (await fetchJson<LetterPreview[]>('dashboard/dead-letters'))! };
  });
  const { letters = [], of = 0 } = value ?? {};
  const shown = of > letters.length ? `${count(letters.length)} of ${count(of)}; ` : '';
  return (
    <Card title="Dead letters" note={`${shown}retry or drop them with slotmesh dead-letters`} span={7}>
      <Table head={['Time', 'Event', 'Key', 'Cause']} empty={value ? 'No event has failed for good.' : 'Reading…'}>
        {letters.map(({ id, time: wallMs, event, key, message, payload }) => (
          <tr key={id}>
            <td class="dim" title={new Date(wallMs).toLocaleString()}>
              {time(wallMs)}
            </td>
            <td>
              <code class="chip">{event}</code>
            </td>
            <td>{key !== undefined && <KeyButton name={key} onPick={onPick} />}</td>
            <td class="wrap">
              <details>
                <summary>{message}</summary>
                <pre>{`id ${id}\n${payload}`}</pre>
              </details>
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}
