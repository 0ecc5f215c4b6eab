import type { Clock } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import type { Journal } from '../replication/journal.ts';
import type { Note } from '../storage/contract.ts';
import { type Report, writeReport } from '../wire/answer.ts';
import type { ClientCalls } from '../wire/calls.ts';
import type { Connection } from '../wire/connection.ts';
import { isClient } from '../wire/entry.ts';

/** Reports that are sent, and acknowledged, together. Its number is that of their notes. */
interface Lot {
  readonly number: number;
  readonly writer: Writer;
  isCommitted: boolean;
}

interface Recipient {
  /** Under which this life notes the client's reports. It starts as a client's id does, so it is forgotten as soon. */
  readonly sender: string;
  /** Nearly always one at most. But the greeting on a link that the client has given up may come after its next one's. */
  readonly connections: Set<Connection<ClientCalls>>;
  lastSeenMs: number;
  /** Those that it has not acknowledged, oldest first, and their bytes. */
  readonly lots: Map<number, Lot>;
  bytes: number;
  /** The one that the open batch is filling. */
  open: Lot | undefined;
  /** Whether every copy has been told of its floor. */
  isSpread: boolean;
}

/** A client that has been gone this long is taken to have ended. Its dead letters stay. */
const absenceMs = 10 * 60_000;
/** What is kept for a client that is not connected. */
const absentBytesMax = 16 * 1024 * 1024;
/** A lot is closed once it is this large. */
const lotBytesMax = 1024 * 1024;

/** Replies and failures on their way to clients. Each is an outbox note of its slot until the client has it. */
export class Reports {
  readonly #journal: Journal;
  readonly #clock: Clock;
  readonly #life: string;
  readonly #byClient = new Map<string, Recipient>();
  #inBatch: [Recipient, Lot][] = [];
  #inherited: Note[] = [];
  #lastLot = 0;

  constructor(journal: Journal, clock: Clock, life: string) {
    this.#journal = journal;
    this.#clock = clock;
    this.#life = life;
  }

  connect(client: string, connection: Connection<ClientCalls>): void {
    const recipient = this.#recipient(client);
    recipient.connections.add(connection);
    connection.onClose(() => {
      recipient.connections.delete(connection);
      recipient.lastSeenMs = this.#clock.now();
    });
    for (const lot of recipient.lots.values()) if (lot.isCommitted) send(connection, lot);
  }

  add(slot: number, client: string, flow: number, report: Report): void {
    this.#note(slot, client, (writer) => {
      writer.uint(flow);
      writeReport(writer, report);
    });
  }

  /** Takes over what earlier owners of these notes' slots had not delivered. */
  inherit(notes: readonly Note[]): void {
    for (const note of notes) if (note.kind === 'outbox' && isClient(note.sender)) this.#inherited.push(note);
  }

  acknowledge(client: string, number: number): void {
    const recipient = this.#byClient.get(client);
    const lot = recipient?.lots.get(number);
    if (!recipient || !lot?.isCommitted) return;
    recipient.lots.delete(number);
    recipient.bytes -= lot.writer.length;
    recipient.isSpread = false;
  }

  release(leaves: (slot: number) => boolean): void {
    this.#inherited = this.#inherited.filter(({ slot }) => !leaves(slot));
  }

  /** Within a batch: lets go of absent clients, and has every copy of the slots drop what was acknowledged. */
  tidy(slots: ReadonlySet<number>): void {
    for (const [client, recipient] of this.#byClient) {
      const { connections, lots, lastSeenMs, open } = recipient;
      const isGone = connections.size === 0 && !open && (lots.size === 0 || this.#clock.now() - lastSeenMs > absenceMs);
      if (isGone) this.#byClient.delete(client);
      if (recipient.isSpread && !(isGone && lots.size > 0)) continue;
      if (isGone) lots.clear();
      this.#journal.spreadFloor(recipient.sender, this.#floorOf(recipient), slots);
      recipient.isSpread = true;
    }
  }

  /** Ends a batch. The returned function sends its reports. */
  endBatch(splitIfLarge: (slot: number) => void): (() => void) | undefined {
    if (this.#inherited.length > 0) this.#noteInherited(splitIfLarge);
    const lots = this.#inBatch;
    if (lots.length === 0) return undefined;
    this.#inBatch = [];
    for (const [recipient] of lots) {
      recipient.open = undefined;
      this.#journal.floor(recipient.sender, this.#floorOf(recipient));
    }
    return () => {
      for (const [recipient, lot] of lots) {
        lot.isCommitted = true;
        for (const connection of recipient.connections) send(connection, lot);
      }
    };
  }

  /** Nobody raises an earlier owner's floor now, so its notes are dropped by name and made this life's own. */
  #noteInherited(splitIfLarge: (slot: number) => void): void {
    const notes = this.#inherited.splice(0);
    for (const { slot, sender, value } of notes) {
      this.#note(slot, sender.slice(0, sender.lastIndexOf('/')), (writer) => writer.raw(value));
      splitIfLarge(slot);
    }
    for (const { slot, sender, number } of notes) this.#journal.draftOf(slot).dropOutbox(slot, sender, number);
  }

  #note(slot: number, client: string, write: (writer: Writer) => void): void {
    const recipient = this.#recipient(client);
    if (recipient.connections.size === 0 && recipient.bytes >= absentBytesMax) return;
    if (!recipient.open || recipient.open.writer.length > lotBytesMax) {
      recipient.open = { number: ++this.#lastLot, writer: new Writer(), isCommitted: false };
      recipient.lots.set(recipient.open.number, recipient.open);
      this.#inBatch.push([recipient, recipient.open]);
    }
    const { number, writer } = recipient.open;
    const start = writer.length;
    write(writer);
    recipient.bytes += writer.length - start;
    this.#journal.note('outbox', slot, recipient.sender, number, writer.buffer, start, writer.length);
  }

  #floorOf({ lots }: Recipient): number {
    return lots.keys().next().value ?? this.#lastLot + 1;
  }

  #recipient(client: string): Recipient {
    let recipient = this.#byClient.get(client);
    if (!recipient) {
      recipient = {
        sender: `${client}/${this.#life}`,
        connections: new Set(),
        lastSeenMs: this.#clock.now(),
        lots: new Map(),
        bytes: 0,
        open: undefined,
        isSpread: true,
      };
      this.#byClient.set(client, recipient);
    }
    return recipient;
  }
}

function send(connection: Connection<ClientCalls>, { number, writer }: Lot): void {
  connection.notify('reports', { lot: number, dispatches: writer.view() });
}
