import type { VNode } from 'preact';
import type { ClusterStatus } from '../src/client/status.ts';
import type { LetterPreview, Letters } from '../src/gateway/dashboard/letters.ts';
import { encodeQuery, fetchJson, type Query, repair } from './api.ts';
import { ChangeButton } from './confirm.tsx';
import { isIdle, isPartial } from './coverage.ts';
import { count, counted, dateAndTime, time } from './format.ts';
import { Field, filled, Search } from './forms.tsx';
import { KeyLink } from './keys.tsx';
import { Card, Table, Text } from './parts.tsx';
import { goTo } from './place.ts';
import { Shown, useReading } from './reading.tsx';

/** How often the page looks whether they have changed. Only then does it read them, which visits every slot. */
const periodMs = 500;
/** In a storm of failures, reading them takes at most a part of the cluster's time: one in this many. */
const restFactor = 3;

const none: Letters = { newest: [], count: 0, ids: [], gap: undefined };

interface Listing extends Letters {
  readonly of: string;
  readonly atMs: number;
  readonly restsUntilMs: number;
}

/** Changes whenever a letter comes or goes, also if their number stays, and when slots come within or go out of reach. */
function versionOf({ epoch, nodes }: ClusterStatus): string {
  return JSON.stringify([epoch, nodes.map((node) => [node.failed, node.deadLetters, isIdle(node)])]);
}

export function DeadLetters({ status, place }: { status: ClusterStatus; place: Query }): VNode {
  const { event, unit, key, match } = place;
  const filter = encodeQuery({ event, unit, key, match });
  const path = `dashboard/dead-letters?${filter}`;
  const reading = useReading<Listing>(path, periodMs, async (signal, last) => {
    const [of, atMs] = [versionOf(status), Date.now()];
    if (last && (last.of === of || atMs < last.restsUntilMs)) return undefined;
    if (status.deadLetters === 0 && !isPartial(status)) return { ...none, of, atMs, restsUntilMs: 0 };
    const letters = (await fetchJson<Letters>(path, signal))!;
    return { ...letters, of, atMs, restsUntilMs: atMs + restFactor * (Date.now() - atMs) };
  });
  return (
    <Card title="Dead letters" note={reading.value && noteOn(reading.value, status)} span={12}>
      <Search action="Filter" onSearch={(fields) => goTo(filled(fields))}>
        <Field label="Event" name="event" value={event} />
        <Field label="Unit" name="unit" value={unit} />
        <Field label="Key" name="key" value={key} />
        <Field label="Cause holds" name="match" value={match} />
      </Search>
      <Shown reading={reading}>
        {({ newest, ids, gap }) => (
          <>
            {gap && <p class="notes warn">This list is not complete: {gap}</p>}
            {ids && ids.length > 1 && (
              <p class="actions">
                <Removals ids={ids} about={filter ? 'Those that fit the filter.' : 'Those of every event and unit.'} />
              </p>
            )}
            {!ids && <p class="actions dim">To change so many at once, use slotmesh dead-letters.</p>}
            <Table
              head={['Time', 'Event', 'Unit', 'Key', 'Cause', '']}
              empty={filter || gap ? 'None was found.' : 'No event has failed for good.'}
            >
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
            id {id}, after {counted(attempts, 'attempt')}
          </p>
        </details>
      </td>
      <td>
        <Removals ids={[id]} about={`${event}${key === undefined ? '' : ` for ${key}`}\n${payload}`} />
      </td>
    </tr>
  );
}

const removals = [
  {
    verb: 'Retry',
    warning: "A retry runs after its key's later events, and can overwrite what they did.",
    done: 'sent again. One that fails once more comes back with a new id.',
  },
  { verb: 'Drop', warning: 'A dropped event is lost for good.', done: 'dropped.' },
];

function Removals({ ids, about }: { ids: readonly string[]; about: string }): VNode {
  const buttons = removals.map(({ verb, warning, done }) => {
    const make = async (): Promise<string> => {
      const removed = await repair<{ count: number }>(verb.toLowerCase(), { ids: ids.join(' ') });
      return `${counted(removed.count, 'dead letter')} ${done}`;
    };
    const details = (
      <>
        <Text>{about}</Text>
        <p>{warning}</p>
      </>
    );
    const question = `${verb} ${counted(ids.length, 'dead letter')}?`;
    const label = ids.length > 1 ? `${verb} all ${count(ids.length)}` : verb;
    return <ChangeButton key={verb} label={label} change={{ verb, question, details, make }} />;
  });
  return <>{buttons}</>;
}
