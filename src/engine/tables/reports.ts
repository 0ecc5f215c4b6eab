import type { Clock } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { Note } from '../../storage/contract.ts';
import { type Report, writeReport } from '../../wire/answer.ts';
import type { ClientCalls } from '../../wire/calls.ts';
import type { Connection } from '../../wire/connection.ts';
import { isClient } from '../../wire/entry.ts';
import type { Batch, Outputs } from '../batch.ts';

/** Reports that are sent, and acknowledged, together. Its number is that of their notes. */
interface ReportBatch {
  readonly number: number;
  readonly writer: Writer;
  isCommitted: boolean;
}

interface Recipient {
  /** Under which this incarnation notes the client's reports. It starts as a client's id does, so it is forgotten as soon. */
  readonly sender: string;
  /** Nearly always one at most. But the greeting on a link that the client has given up may come after its next one's. */
  readonly connections: Set<Connection<ClientCalls>>;
  lastSeenMs: number;
  /** Those that it has not acknowledged, oldest first, and their bytes. */
  readonly unacknowledged: Map<number, ReportBatch>;
  bytes: number;
  /** The last for each commit to come. */
  readonly open: Map<Outputs, ReportBatch>;
  /** Whether every copy has been told of its low watermark. */
  isSpread: boolean;
}

/** A client that has been gone this long is taken to have ended. Its dead letters stay. */
const absenceMs = 10 * 60_000;
/** A connected client that is this many times its limit behind has stopped reading, and gets no more. */
const stoppedReading = 16;
/** A report batch is closed once it is this large. */
const batchBytesMax = 1024 * 1024;

/** Replies and failures on their way to clients. Each is an outbox note of its slot until the client has it. */
export class Reports {
  /** The clients that are past their limit of unacknowledged reports. */
  readonly behind = new Set<string>();

  readonly #clock: Clock;
  readonly #sender: string;
  readonly #bytesMax: number;
  readonly #byClient = new Map<string, Recipient>();
  #inherited: Note[] = [];
  #lastNumber = 0;

  constructor(clock: Clock, sender: string, bytesMax: number) {
    this.#clock = clock;
    this.#sender = sender;
    this.#bytesMax = bytesMax;
  }

  connect(client: string, connection: Connection<ClientCalls>): void {
    const recipient = this.#recipient(client);
    recipient.connections.add(connection);
    connection.onClose(() => {
      recipient.connections.delete(connection);
      recipient.lastSeenMs = this.#clock.now();
    });
    for (const reports of recipient.unacknowledged.values()) if (reports.isCommitted) send(connection, reports);
  }

  add(batch: Batch, slot: number, client: string, flow: number, report: Report): void {
    this.#note(batch, slot, client, (writer) => {
      writer.uint(flow);
      writeReport(writer, report);
    });
  }

  acknowledge(client: string, number: number): void {
    const recipient = this.#byClient.get(client);
    const reports = recipient?.unacknowledged.get(number);
    if (!recipient || !reports?.isCommitted) return;
    recipient.unacknowledged.delete(number);
    recipient.bytes -= reports.writer.length;
    recipient.isSpread = false;
    if (recipient.bytes < this.#bytesMax) this.behind.delete(client);
  }

  /** Takes over what earlier owners of these notes' slots had not delivered. */
  inherit(notes: readonly Note[]): void {
    for (const note of notes) if (note.kind === 'outbox' && isClient(note.sender)) this.#inherited.push(note);
  }

  forget(slots: ReadonlySet<number>): void {
    this.#inherited = this.#inherited.filter(({ slot }) => !slots.has(slot));
  }

  /** Nobody raises an earlier owner's low watermark now, so its notes are dropped by name and made this incarnation's own. */
  startBatch(batch: Batch): void {
    if (this.#inherited.length === 0) return;
    const notes = this.#inherited.splice(0);
    for (const { slot, sender, value } of notes) {
      this.#note(batch, slot, sender.slice(0, sender.lastIndexOf('/')), (writer) => writer.raw(value));
      batch.splitIfLarge(slot);
    }
    for (const { slot, sender, number } of notes) batch.dropOutbox(slot, sender, number);
  }

  /** Lets go of absent clients, and has every copy of the slots drop what was acknowledged. */
  tidy(batch: Batch, slots: ReadonlySet<number>): void {
    for (const [client, recipient] of this.#byClient) {
      const { connections, unacknowledged, lastSeenMs, open } = recipient;
      const isOver = unacknowledged.size === 0 || this.#clock.now() - lastSeenMs > absenceMs;
      const isGone = connections.size === 0 && open.size === 0 && isOver;
      if (isGone) {
        this.#byClient.delete(client);
        this.behind.delete(client);
      }
      if (recipient.isSpread && !(isGone && unacknowledged.size > 0)) continue;
      if (isGone) unacknowledged.clear();
      batch.lowWatermark(recipient.sender, this.#lowWatermarkOf(recipient), slots);
      recipient.isSpread = true;
    }
  }

  #note(batch: Batch, slot: number, client: string, write: (writer: Writer) => void): void {
    const recipient = this.#recipient(client);
    if (recipient.bytes >= this.#bytesMax * (recipient.connections.size === 0 ? 1 : stoppedReading)) return;
    const outputs = batch.outputsOf(slot);
    const open = recipient.open.get(outputs);
    const { number, writer } =
      open && open.writer.length <= batchBytesMax ? open : this.#open(batch, recipient, outputs);
    const start = writer.length;
    write(writer);
    recipient.bytes += writer.length - start;
    if (recipient.bytes >= this.#bytesMax) this.behind.add(client);
    batch.note('outbox', slot, recipient.sender, number, writer.buffer, start, writer.length);
  }

  #open(batch: Batch, recipient: Recipient, outputs: Outputs): ReportBatch {
    const reports = { number: ++this.#lastNumber, writer: new Writer(), isCommitted: false };
    recipient.unacknowledged.set(reports.number, reports);
    recipient.open.set(outputs, reports);
    batch.lowWatermark(recipient.sender, this.#lowWatermarkOf(recipient));
    outputs.notices.push(() => {
      recipient.open.delete(outputs);
      reports.isCommitted = true;
      for (const connection of recipient.connections) send(connection, reports);
    });
    return reports;
  }

  #lowWatermarkOf({ unacknowledged }: Recipient): number {
    return unacknowledged.keys().next().value ?? this.#lastNumber + 1;
  }

  #recipient(client: string): Recipient {
    let recipient = this.#byClient.get(client);
    if (!recipient) {
      recipient = {
        sender: `${client}/${this.#sender}`,
        connections: new Set(),
        lastSeenMs: this.#clock.now(),
        unacknowledged: new Map(),
        bytes: 0,
        open: new Map(),
        isSpread: true,
      };
      this.#byClient.set(client, recipient);
    }
    return recipient;
  }
}

function send(connection: Connection<ClientCalls>, { number, writer }: ReportBatch): void {
  connection.notify('reports', { reportBatch: number, dispatches: writer.view() });
}
