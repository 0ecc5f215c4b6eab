import type { VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import type { LetterPreview, Letters } from '../src/gateway/dashboard/letters.ts';
import { fetchJson, repair } from './api.ts';
import { ChangeButton } from './confirm.tsx';
import { isIdle } from './coverage.ts';
import { count, dateAndTime, time } from './format.ts';
import { KeyLink } from './keys.tsx';
import { Card, Table, Text } from './parts.tsx';
import { Shown, useReading } from './reading.tsx';

/** How often the page looks whether they have changed. Only then does it read them, which visits every slot. */
const periodMs = 500;
/** In a storm of failures, reading them takes at most a part of the cluster's time: one in this many. */
const restFactor = 5;

interface Listing extends Letters {
  readonly of: string;
  readonly atMs: number;
  readonly restsUntilMs: number;
}

/** Changes whenever a letter comes or goes, also if their number stays, and when slots come within or go out of reach. */
function versionOf({ epoch, nodes }: ClusterStatus): string {
  return JSON.stringify([epoch, nodes.map((node) => [node.failed, node.deadLetters, isIdle(node)])]);
}

export function DeadLetters({ status }: { status: ClusterStatus }): VNode {
  const path = 'dashboard/dead-letters';
  const reading = useReading<Listing>(path, periodMs, async (signal, last) => {
    const [of, atMs] = [versionOf(status), Date.now()];
    if (last && (last.of === of || atMs < last.restsUntilMs)) return undefined;
    const letters = (await fetchJson<Letters>(path, signal))!;
    return { ...letters, of, atMs, restsUntilMs: atMs + restFactor * (Date.now() - atMs) };
  });
  return (
    <Card title="Dead letters" note={reading.value && noteOn(reading.value, status)} span={12}>
      <Shown reading={reading}>
        {({ newest, gap }) => (
          <>
            {gap && <p class="notes warn">This list is not complete: {gap}</p>}
            <Table head={['Time', 'Event', 'Unit', 'Key', 'Cause', '']} empty="No event has failed for good.">
              {newest.map((letter) => (
                <Letter key={letter.id} letter={letter} />
              ))}
            </Table>
          </>
        )}
      </Shown>
    </Card>
  );
}

function noteOn({ newest, count: all, of, atMs }: Listing, status: ClusterStatus): string {
  const part =
    all > newest.length ? `the newest ${count(newest.length)} of ${count(all)}` : `${count(all)}, newest first`;
  return of === versionOf(status) ? part : `${part}, as of ${time(atMs)}`;
}

function Letter({ letter }: { letter: LetterPreview }): VNode {
  const { id, time: wallMs, event, unit, key, message, stack, payload, attempts } = letter;
  const change = (verb: string, action: string, consequence: string, done: string) => ({
    verb,
    question: `${verb} this dead letter?`,
    details: (
      <>
        <Text>{`${event}${key === undefined ? '' : ` for ${key}`}\n${payload}`}</Text>
        <p>{consequence}</p>
      </>
    ),
    make: () => repair(action, { id }).then(() => done),
  });
  const retry = change(
    'Retry',
    'retry',
    "It runs after the key's later events, and can overwrite what they did.",
    'It was sent again. If it fails once more, it comes back as a new dead letter.',
  );
  return (
    <tr>
      <td class="dim">{dateAndTime(wallMs)}</td>
      <td>
        <code class="chip">{event}</code>
      </td>
      <td>{unit}</td>
      <td>{key !== undefined && <KeyLink name={key} />}</td>
      <td class="wrap">
        <details>
          <summary>{message}</summary>
          {stack && <Text>{stack}</Text>}
          <Text>{payload}</Text>
          <p class="dim">
            id {id}, after {count(attempts)} {attempts === 1 ? 'attempt' : 'attempts'}
          </p>
        </details>
      </td>
      <td>
        <ChangeButton label="Retry" change={retry} />
        <ChangeButton label="Drop" change={change('Drop', 'drop', 'Its event is lost for good.', 'It is dropped.')} />
      </td>
    </tr>
  );
}
