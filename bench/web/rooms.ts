import type { WebClient } from 'slotmesh/web';
import type { Message } from '../apps/rooms.ts';
import { picker } from '../harness/load.ts';
import { openMany, openPage, type Site } from './site.ts';

export const roomSize = 100;
const text = 'a line of chat, about as long as most are';

const roomOf = (page: number): string => `room-${Math.floor(page / roomSize)}`;

interface Underway {
  readonly sentMs: number;
  /** The pages that have yet to get it. */
  missing: number;
  onDelivered(): void;
}

/** Pages in rooms. Each has a subject of its own, a subscription and a leave, and throws at a gap or a repeat. */
export class Rooms {
  /** Set it to collect each delivery's latency. */
  latenciesMs: number[] | undefined;
  readonly #underway = new Map<number, Underway>();
  readonly #pick = picker();
  #pages: WebClient[] = [];
  #lastId = 0;

  static grants(site: Site, pages: number): Promise<string[]> {
    return openMany(pages, (page) => {
      const key = roomOf(page);
      const send = ['say', 'leave'].map((event) => ({ event, key }));
      return site.grant({ subject: `user-${page}`, send, subscribe: [{ topic: 'messages', key }] });
    });
  }

  async enter(urls: readonly string[], tokens: readonly string[]): Promise<void> {
    this.#pages = await openMany(tokens.length, async (index) => {
      const page = await openPage(urls, tokens[index]!);
      void this.#listen(page, roomOf(index));
      // It waits for the subscription to start.
      await page.onLeave('leave', { room: roomOf(index) });
      return page;
    });
  }

  /** A page sends a message. Resolves once every page of its room has it. */
  async say(sentMs = performance.now(), page = this.#pick(this.#pages.length)): Promise<void> {
    const id = ++this.#lastId;
    await Promise.all([
      new Promise<void>((onDelivered) => this.#underway.set(id, { sentMs, missing: roomSize, onDelivered })),
      this.#pages[page]!.send('say', { room: roomOf(page), id, text }),
    ]);
    this.#underway.delete(id);
  }

  async sayInEach(): Promise<void> {
    const rooms = this.#pages.length / roomSize;
    await Promise.all(Array.from({ length: rooms }, (_, room) => this.say(undefined, room * roomSize)));
  }

  async #listen(page: WebClient, room: string): Promise<void> {
    let last = 0;
    for await (const { value } of page.subscribe('messages', { key: room })) {
      const { number, id } = value as Message;
      if (number !== ++last) throw new Error(`${page.subject} got message ${number} of ${room} in place of ${last}`);
      const underway = this.#underway.get(id)!;
      this.latenciesMs?.push(performance.now() - underway.sentMs);
      if (--underway.missing === 0) underway.onDelivered();
    }
  }
}
