import type { UnitDefinition } from '../app/unit.ts';
import { encode } from '../base/codec.ts';
import { Reader } from '../base/reader.ts';
import type { Row, Storage } from '../storage/contract.ts';
import { readReport, Status } from '../wire/answer.ts';
import { ownEvents } from '../wire/entry.ts';
import type { Arrival } from './arrival.ts';
import { Cell } from './cell.ts';
import { Chains } from './chains.ts';
import { feedRoute } from './feeds.ts';
import { Letters } from './letters.ts';
import { Mailboxes } from './mailboxes.ts';
import { Once } from './once.ts';
import { Outcomes } from './outcomes.ts';
import { Routing } from './routing.ts';
import { Table } from './rows.ts';
import { Runner } from './runner.ts';
import type { Surroundings } from './surroundings.ts';
import { Suspects } from './suspects.ts';
import { Timers } from './timers.ts';
import { Topics } from './topics.ts';
import type { Stage } from './turn.ts';

/** A client's events for a key with this long a backlog are refused, so that one stuck key does not throttle all. */
const keyBacklogMax = 10_000;

/**
 * Runs the app's units on the events of the slots that a node serves. It knows nothing of links, copies or disks.
 * A batch is `begin`, then `accept` for each event, then `finish`.
 */
export class Container {
  readonly mailboxes: Mailboxes;
  readonly timers: Timers;
  readonly letters: Letters;
  readonly topics: Topics;
  readonly once: Once;
  readonly suspects: Suspects;

  readonly #stage: Stage;
  readonly #runner: Runner;
  readonly #chains = new Chains();

  constructor(around: Surroundings, storage: Storage) {
    const [mailboxes, timers, suspects] = [
      new Mailboxes(around),
      new Timers(around),
      new Suspects(storage, around.guard),
    ];
    let lastId = 0;
    const cells = {
      rows: around.rows,
      reader: new Reader(Buffer.alloc(0)),
      wall: (): number => around.clock.wall(),
      hasTimers: (cell: string): boolean => timers.anyFor(cell),
      newId: (): string => `${around.sender}.${++lastId}`,
    };
    this.mailboxes = mailboxes;
    this.timers = timers;
    this.suspects = suspects;
    this.once = new Once(around);
    this.letters = new Letters(around, this.once);
    this.topics = new Topics(around);
    this.#stage = {
      around,
      cells,
      routing: new Routing(around.slotCount, feedRoute(around)),
    };
    const outcomes = new Outcomes(around, timers, this.letters, this.once);
    this.#runner = new Runner({ stage: this.#stage, mailboxes, timers, suspects, once: this.once, outcomes });
  }

  /** Does what was waiting for a batch: async handlers that have ended, and timers that are due. */
  begin(): void {
    const { around, routing } = this.#stage;
    const due = around.isCongested() ? [] : this.timers.takeDue();
    this.#runner.commitEnded();
    for (const arrival of due) {
      routing.place(around.app, arrival);
      this.#runner.runDue(arrival);
    }
  }

  /** Takes an event into the batch. Returns false, having done nothing, if its key has too long a backlog. */
  accept(arrival: Arrival): boolean {
    if (arrival.name.startsWith('$') && arrival.name !== ownEvents.feed) return this.#acceptOwn(arrival);
    this.#stage.routing.place(this.#stage.around.app, arrival);
    const { failure, depth } = arrival;
    if (depth === 0 && failure) {
      arrival.answer(Status.rejected, encode({ code: failure.code, message: failure.message }));
      return true;
    }
    // Passed on from here, it could be overtaken by what its client sends once it has this answer.
    // It is sent back only once, since its schema may make up a new key each time.
    if (depth === 0 && arrival.onward !== undefined && arrival.firstId === undefined) {
      arrival.answer(Status.misdirected, encode(arrival.onward));
      return true;
    }
    const mailbox = depth === 0 ? this.mailboxes.of(arrival) : undefined;
    if (mailbox && mailbox.end - mailbox.first >= keyBacklogMax) return false;
    this.#chains.add(arrival);
    return true;
  }

  /**
   * Runs the accepted events, key by key, and then those that have been waiting. Each yield asks for one step of the
   * promise queue, and nothing else may happen meanwhile.
   */
  *finish(): Generator<void, void> {
    this.topics.closeChunks();
    yield* this.#runner.runChains(this.#chains.take());
    this.#runner.runMail();
    this.suspects.markWaiting();
    if (!this.#stage.around.isCongested()) this.timers.setAlarm();
  }

  /** A key's state outside any turn, to read it or to sweep it away. */
  cell(unit: UnitDefinition, slot: number, key: string): Cell {
    return new Cell(unit, slot, key, this.#stage.cells);
  }

  /** Takes in a row of a slot that has arrived. */
  adopt(slot: number, row: Row): void {
    if (row.table === Table.mail) this.mailboxes.adopt(slot, row);
    else if (row.table === Table.timer) this.timers.adopt(slot, row);
    else if (row.table === Table.slot) this.letters.adopt(slot, row);
    else if (row.table === Table.partition) this.topics.adopt(slot, row);
  }

  /** Aborts the handlers of a batch whose `finish` will not be run to its end. */
  abandon(): void {
    this.#runner.abandon();
  }

  /** Forgets slots that are no longer served here, and aborts their async handlers. */
  release(leaves: (slot: number) => boolean): void {
    for (const part of [this.mailboxes, this.timers, this.letters, this.topics]) part.release(leaves);
  }

  #acceptOwn(arrival: Arrival): true {
    const { name, depth, home, source, start, end } = arrival;
    if (depth > 0 && name === ownEvents.publish) this.topics.add(arrival);
    else if (depth > 0 && name === ownEvents.report) {
      // Each caller gets a copy, so a few of these may fill a record. Receipts must not be sealed without their chunks.
      this.topics.closeChunks();
      this.#stage.around.splitIfLarge(arrival.slot);
      this.once.add(home!, readReport(new Reader(source, start, end)));
    } else if (depth > 0 && name === ownEvents.retried) {
      this.once.replaceFailure(home!, readReport(new Reader(source, start, end)));
    }
    arrival.answer(Status.done);
    return true;
  }
}
