import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import { diaryOf } from './diary.ts';
import type { Stage } from './stage.ts';

const { Note, Noted, diary } = diaryOf(0);
const key = 'notes';

/** A caller that knows only the first names, and must notice no rename or rollback. */
export class DiaryKeeper {
  readonly totals = { notes: 0, notesRenamed: 0 };
  readonly #stage: Stage;
  readonly #published: number[] = [];
  #cursor = 'start';
  #last: Promise<void> = Promise.resolve();

  constructor(stage: Stage) {
    this.#stage = stage;
  }

  note(): Promise<void> {
    this.#last = this.#last.then(() => this.#note());
    return this.#last;
  }

  async #note(): Promise<void> {
    const { totals } = this;
    const { length, counted } = await this.#request(totals.notes);
    strictEqual(length, ++totals.notes, 'the diary lost or repeated a note');
    if (counted !== undefined) strictEqual(counted, ++totals.notesRenamed, "the diary's added field lost its count");
    if (totals.notes % 4 > 0) return;
    const earlier = Math.floor(this.#stage.random() * totals.notes);
    strictEqual((await this.#request(earlier)).length, earlier + 1, 'a repeated note lost its first reply');
    if (totals.notes % 8 === 0) await this.#read();
  }

  /** Holds once the last hops and timers have run. */
  async check(): Promise<void> {
    const { client, patient } = this.#stage;
    await this.#retryBlamed();
    await this.#read();
    const all = Array.from({ length: this.totals.notes }, (_, number) => number);
    deepStrictEqual(this.#published, all, 'a cursor of the renamed topic skipped or repeated');
    for (const each of [key, 'copies', 'reminders']) {
      const numbers = (await client.get(diary, each, patient))?.numbers.toSorted((a, b) => a - b);
      deepStrictEqual(numbers ?? [], all, `the diary's ${each} are not each there once`);
    }
  }

  async #request(number: number): Promise<{ length: number; counted: number | undefined }> {
    const { client, patient, isBlame } = this.#stage;
    return client.request(Note, { key, number }, { ...patient, id: String(number) }).catch(async (error) => {
      if (!isBlame(error)) throw error;
      await this.#retryBlamed();
      return this.#request(number);
    });
  }

  async #read(): Promise<void> {
    const { client, patient } = this.#stage;
    for await (const { value, cursor } of client.subscribe(Noted, {
      ...patient,
      key,
      from: this.#cursor,
      follow: false,
    })) {
      this.#published.push(value);
      this.#cursor = cursor;
    }
  }

  async #retryBlamed(): Promise<void> {
    const { client, patient, isBlame } = this.#stage;
    for await (const letter of client.deadLetters(patient)) {
      if (!letter.event.startsWith('diary-')) continue;
      ok(isBlame(letter), letter.message);
      await client.admin.retryDeadLetter(letter.id, patient);
    }
  }
}
