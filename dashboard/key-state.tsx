import type { VNode } from 'preact';
import type { KeyView } from '../src/gateway/dashboard/key.ts';
import { encodeQuery } from './api.ts';
import { Field, Search } from './forms.tsx';
import { Card, Text } from './parts.tsx';
import { goTo } from './place.ts';
import { Shown, useJson } from './reading.tsx';

const periodMs = 2000;

/** What each unit holds for one key, kept up to date. */
export function KeyState({ name }: { name: string | undefined }): VNode {
  const reading = useJson<KeyView>(name === undefined ? name : `dashboard/key?${encodeQuery({ key: name })}`, periodMs);
  const { slot, owner, backups = [] } = reading.value?.where ?? {};
  const copies = backups.length > 0 ? `, copied to ${backups.join(', ')}` : '';
  return (
    <Card title="State of a key" note={reading.value && `slot ${slot} on ${owner ?? 'no node'}${copies}`} span={12}>
      <Search action="Show" onSearch={goTo}>
        <Field label="Key" name="key" value={name} hint="Type a key, or pick one" />
      </Search>
      {name !== undefined && (
        <Shown reading={reading}>
          {({ states }) => (
            <>
              {states.length === 0 && <p class="empty">No unit has state for this key.</p>}
              {states.map(({ unit, text, isUnreadable }) => (
                <figure key={unit}>
                  <figcaption>{unit}</figcaption>
                  {isUnreadable ? <p class="notes bad">{text}</p> : <Text>{text}</Text>}
                </figure>
              ))}
            </>
          )}
        </Shown>
      )}
    </Card>
  );
}
