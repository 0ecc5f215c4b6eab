import type { App } from '../../app/app.ts';
import { keyOf } from '../../app/event.ts';
import { decode } from '../../base/codec.ts';
import { failureOf, SlotmeshError } from '../../base/errors.ts';
import { slotOf } from '../../base/hash.ts';
import { Reader } from '../../base/reader.ts';
import { type KeyCalls, type KeySlot, keySlotsMax } from '../../wire/calls.ts';
import type { ArgsOf, Methods } from '../../wire/connection.ts';
import { Entry, spellingOf } from '../../wire/entry.ts';
import type { Code } from '../code.ts';
import type { Checked, Validation } from './validation.ts';

/** Names the slots of events for a client that cannot work them out. It runs their schemas, and commits nothing. */
export function keyCalls(code: Code, validations: Validation, slotCount: number): Methods {
  return {
    async keySlots({ client, entries, suspicion }: ArgsOf<KeyCalls['keySlots']>, { link }): Promise<KeySlot[]> {
      const validation = validations.of(link);
      const events: Entry[] = [];
      for (const reader = new Reader(entries); !reader.done; ) {
        if (events.length === keySlotsMax) throw new SlotmeshError('BAD_INPUT', 'too many events in one question');
        events.push(new Entry(reader, 0, client, reader.uint(), events.at(-1)));
      }
      const checked = await code.whenCurrent(() => Promise.all(events.map((it) => validation.check(it, suspicion))));
      return checked.map((event) => slotFor(code.app, slotCount, event));
    },
  };
}

function slotFor(app: App, slotCount: number, checked: Checked): KeySlot {
  if ('code' in checked) return { code: checked.code, message: checked.message };
  const { name, source, start, end, idempotencyKey, number } = checked;
  try {
    const event = app.routes.get(name)?.event;
    const key = (event && keyOf(event, decode(source, start, end))) ?? (idempotencyKey && spellingOf(idempotencyKey));
    return key === undefined ? number % slotCount : slotOf(key, slotCount);
  } catch (error) {
    return failureOf(error, 'INVALID_EVENT');
  }
}
