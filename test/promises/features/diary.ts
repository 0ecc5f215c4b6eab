// A unit, events and a topic that every other deploy renames, as it adds a field, and that the next takes back.
import { event, list, topic, unit } from 'slotmesh';

type Numbered = { key: string; number: number };

/** Long enough that some timers are pending at a deploy. */
const remindMs = 400;

/** Edition 0 has the first names. Each later one is renamed from the one before, and counts the notes that it takes. */
export function diaryOf(edition: number) {
  const was = (stem: string) => (edition > 0 ? { formerly: `${stem}-${edition - 1}` } : {});
  const [Copy, Remind] = ['copy', 'remind'].map((stem) =>
    event<Numbered>(`diary-${stem}-${edition}`, { key: 'key', ...was(`diary-${stem}`) }),
  );
  const Note = event<Numbered>(`diary-note-${edition}`, { key: 'key', ...was('diary-note') }).returns<{
    length: number;
    counted: number | undefined;
  }>();
  const Noted = topic<number>(`diary-noted-${edition}`, was('diary-noted'));
  const state = () => ({ numbers: list<number>(), ...(edition > 0 && { counted: 0 }) });
  const diary = unit(`diary-${edition}`, { state, ...was('diary') })
    .on(Note, ({ number }, ctx) => {
      ctx.emit(Copy!, { key: 'copies', number });
      ctx.timer(String(number), remindMs, Remind!, { key: 'reminders', number });
      ctx.publish(Noted, number);
      ctx.reply({ length: ctx.state.numbers.push(number), counted: edition > 0 ? ++ctx.state.counted! : undefined });
    })
    .on(Copy!, ({ number }, ctx) => void ctx.state.numbers.push(number))
    .on(Remind!, ({ number }, ctx) => void ctx.state.numbers.push(number));
  return { Note, Noted, diary };
}

export const editionAt = (version: number): number => 1 - (version % 2);
