import type { VNode } from 'preact';
import type { KeyView, StateView, Timers } from '../src/gateway/dashboard/key.ts';
import type { Repaired } from '../src/wire/repair.ts';
import { encodeQuery, repair } from './api.ts';
import { type Change, ChangeButton } from './confirm.tsx';
import { count, dateAndTime } from './format.ts';
import { Field, Search } from './forms.tsx';
import { Card, Table, Text } from './parts.tsx';
import { goTo, linkTo } from './place.ts';
import { Shown, useJson } from './reading.tsx';

const periodsMs = { states: 2000, timers: 3000 };

/** What each unit holds for one key, kept up to date. */
export function KeyState({ name }: { name: string | undefined }): VNode {
  const reading = useJson<KeyView>(
    name === undefined ? name : `dashboard/key?${encodeQuery({ key: name })}`,
    periodsMs.states,
  );
  const { slot, owner, backups = [] } = reading.value?.where ?? {};
  const copies = backups.length > 0 ? `, copied to ${backups.join(', ')}` : '';
  return (
    <Card
      title="State of a key"
      note={reading.value && `slot ${slot} on ${owner ?? 'no node'}${copies}`}
      span={5}
      picked={name}
    >
      <Search action="Show" onSearch={goTo}>
        <Field label="Key" name="key" value={name} hint="Type a key, or pick one" />
      </Search>
      {name !== undefined && (
        <Shown reading={reading}>
          {(view) => (
            <>
              {view.states.length === 0 && <p class="empty">No unit has state for this key.</p>}
              {view.states.map((state) => (
                <State key={state.unit} name={name} state={state} />
              ))}
              <TimerList name={name} />
            </>
          )}
        </Shown>
      )}
    </Card>
  );
}

function State({ name, state }: { name: string; state: StateView }): VNode {
  const { unit, text, kind } = state;
  return (
    <figure>
      <figcaption>
        {unit}
        {kind === 'whole' && <ChangeButton label="Edit" change={editOf(name, state)} />}
        {kind === 'cut' && <span>only its start; slotmesh get prints it whole</span>}
      </figcaption>
      {kind === 'run' && <a href={linkTo({ view: 'workflows', unit, key: name })}>A run, {text}: see its steps</a>}
      {kind === 'unreadable' && <p class="notes bad">{text}</p>}
      {(kind === 'whole' || kind === 'cut') && <Text>{text}</Text>}
    </figure>
  );
}

function editOf(key: string, { unit, text: shown }: StateView): Change {
  return {
    verb: 'Replace',
    question: `Replace the state of ${JSON.stringify(key)} in ${unit}?`,
    details: (
      <>
        <textarea name="state" aria-label="State" rows={14} spellcheck={false} defaultValue={shown} />
        <p>No handler runs. If the state has changed since this opened, it is not replaced.</p>
      </>
    ),
    async make(fields) {
      const { notes } = await repair<Repaired>('edit', { unit, key, shown, state: String(fields.get('state')) });
      return ['The state is replaced.', ...notes].join('\n');
    },
  };
}

function TimerList({ name }: { name: string }): VNode {
  const reading = useJson<Timers>(`dashboard/timers?${encodeQuery({ key: name })}`, periodsMs.timers);
  const { earliest = [], count: all = 0 } = reading.value ?? {};
  return (
    <figure>
      <figcaption>
        Timers
        {all > earliest.length && <span>{`the earliest ${count(earliest.length)} of ${count(all)}`}</span>}
      </figcaption>
      <Shown reading={reading}>
        {() => (
          <Table head={['Due', 'Unit', 'Name', 'Event']} empty="This key has no timer.">
            {earliest.map(({ unit, name, event, dueAt, cron, timeZone }) => (
              <tr key={JSON.stringify([unit, name])}>
                <td class="dim">{dateAndTime(dueAt)}</td>
                <td>{unit}</td>
                <td class="wrap">
                  {name}
                  {cron && (
                    <p class="dim">
                      <code class="chip">{cron}</code> {timeZone}
                    </p>
                  )}
                </td>
                <td>
                  <code class="chip">{event}</code>
                </td>
              </tr>
            ))}
          </Table>
        )}
      </Shown>
    </figure>
  );
}
