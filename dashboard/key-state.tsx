import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Whereabouts } from '../src/client/status.ts';
import type { AppOutline } from '../src/wire/calls.ts';
import { fetchJson, Refusal, usePolling } from './api.ts';
import { Card } from './parts.tsx';

const periodMs = 2000;
/** A state may be megabytes, which would freeze the page. */
const charactersShown = 20_000;

interface KeyStateProps {
  readonly app: AppOutline | undefined;
  readonly name: string | undefined;
  onPick(key: string): void;
}

/** What each unit holds for one key, kept up to date. */
export function KeyState({ app, name, onPick }: KeyStateProps): VNode {
  const [draft, setDraft] = useState<{ of: string | undefined; text: string }>();
  const text = draft && draft.of === name ? draft.text : (name ?? '');
  const units = (app?.units ?? []).filter(({ hasState }) => hasState).map((unit) => unit.name);
  const read = async () => (name === undefined ? undefined : lookUp(units, name));
  const { value: found, error } = usePolling(periodMs, read, JSON.stringify([name, units]));
  const submit = (event: Event): void => {
    event.preventDefault();
    setDraft(undefined);
    onPick(text);
  };
  const { slot, owner, backups = [] } = found?.where ?? {};
  const place =
    found && `slot ${slot} on ${owner ?? 'no node'}${backups.length ? `, copied to ${backups.join(', ')}` : ''}`;
  return (
    <Card title="State of a key" note={place} span={5}>
      <form onSubmit={submit}>
        <input
          aria-label="Key"
          placeholder="Type a key, or click one"
          value={text}
          onInput={({ currentTarget }) => setDraft({ of: name, text: currentTarget.value })}
        />
        <button type="submit">Show</button>
      </form>
      {error && <p class="empty">{error.message}</p>}
      {found?.states.length === 0 && <p class="empty">No unit has state for this key.</p>}
      <div class="scroll">
        {found?.states.map(([unit, json]) => (
          <figure key={unit}>
            <figcaption>{unit}</figcaption>
            <pre>{json.length > charactersShown ? `${json.slice(0, charactersShown)}…` : json}</pre>
          </figure>
        ))}
      </div>
    </Card>
  );
}

async function lookUp(units: string[], key: string): Promise<{ where?: Whereabouts; states: [string, string][] }> {
  const query = new URLSearchParams({ key });
  const stateOf = async (unit: string): Promise<[string, string][]> => {
    try {
      return [[unit, JSON.stringify(await fetchJson(`state/${encodeURIComponent(unit)}?${query}`), null, 2)]];
    } catch (error) {
      if (error instanceof Refusal && error.code === 'NOT_FOUND') return [];
      throw error;
    }
  };
  const [where, ...states] = await Promise.all([
    fetchJson<Whereabouts>(`dashboard/where?${query}`),
    ...units.map(stateOf),
  ]);
  return { where, states: states.flat() };
}
