import type { Clock } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import { type Rows, Table } from '../container/rows.ts';
import type { Row } from '../storage/contract.ts';
import { type Report, writeReport } from '../wire/answer.ts';
import type { ClientCalls } from '../wire/calls.ts';
import type { Connection } from '../wire/connection.ts';

/** Reports that are sent, and acknowledged, together. */
interface Lot {
  readonly number: number;
  /** Their rows. */
  rows: { readonly slot: number; readonly name: string }[];
  isCommitted: boolean;
}

interface Recipient {
  connection: Connection<ClientCalls> | undefined;
  lastSeenMs: number;
  /** Those that it has not acknowledged, by number. */
  readonly lots: Map<number, Lot>;
  reports: number;
  /** The lot that the open batch is filling, and its bytes. */
  open: { readonly lot: Lot; readonly writer: Writer } | undefined;
}

/** A client that has been gone this long is taken to have ended. Its dead letters stay. */
const absenceMs = 10 * 60_000;
/** Reports kept for a client that is not connected. */
const absentReportsMax = 100_000;
/** A lot is closed once it is this large. */
const lotBytesMax = 1024 * 1024;

/** Replies and failures on their way to clients. Each is a row of its slot until the client has acknowledged it. */
export class Reports {
  readonly #rows: Rows;
  readonly #clock: Clock;
  readonly #byClient = new Map<string, Recipient>();
  #inBatch: [Recipient, Lot, Writer][] = [];
  #finished: Lot[] = [];
  #lastLot = 0;

  constructor(rows: Rows, clock: Clock) {
    this.#rows = rows;
    this.#clock = clock;
  }

  connect(client: string, connection: Connection<ClientCalls>): void {
    const recipient = this.#recipient(client);
    recipient.connection = connection;
    connection.onClose(() => {
      if (recipient.connection !== connection) return;
      recipient.connection = undefined;
      recipient.lastSeenMs = this.#clock.now();
    });
    for (const { number, rows, isCommitted } of recipient.lots.values()) {
      if (!isCommitted) continue;
      const dispatches = Buffer.concat(
        rows.map(({ slot, name }) => this.#rows.get(slot, Table.report, name) ?? Buffer.alloc(0)),
      );
      connection.notify('reports', { lot: number, dispatches });
    }
  }

  add(slot: number, client: string, flow: number, report: Report): void {
    const recipient = this.#recipient(client);
    if (!recipient.connection && recipient.reports >= absentReportsMax) return;
    const name = `${client}/${flow}/${report.id}`;
    const writer = this.#keep(recipient, slot, name);
    const start = writer.length;
    writer.uint(flow);
    writeReport(writer, report);
    this.#rows.putLast(slot, Table.report, name, writer.buffer, start, writer.length);
  }

  adopt(slot: number, { name, value }: Row): void {
    this.#keep(this.#recipient(name.slice(0, name.indexOf('/'))), slot, name).raw(value);
  }

  acknowledge(client: string, number: number): void {
    const recipient = this.#byClient.get(client);
    const lot = recipient?.lots.get(number);
    if (!recipient || !lot?.isCommitted) return;
    recipient.lots.delete(number);
    recipient.reports -= lot.rows.length;
    this.#finished.push(lot);
  }

  release(leaves: (slot: number) => boolean): void {
    const trim = (lot: Lot): number => {
      const before = lot.rows.length;
      lot.rows = lot.rows.filter(({ slot }) => !leaves(slot));
      return before - lot.rows.length;
    };
    this.#finished.forEach(trim);
    for (const recipient of this.#byClient.values())
      for (const lot of recipient.lots.values()) recipient.reports -= trim(lot);
  }

  forgetAbsent(): void {
    for (const [client, { connection, lastSeenMs, lots, reports }] of this.#byClient) {
      if (connection || (reports > 0 && this.#clock.now() - lastSeenMs < absenceMs)) continue;
      for (const lot of lots.values()) this.#finished.push(lot);
      this.#byClient.delete(client);
    }
  }

  /** Ends a batch, in which it deletes what was acknowledged. The returned function sends the batch's reports. */
  endBatch(): (() => void) | undefined {
    if (this.#finished.length > 0) {
      for (const { rows } of this.#finished.splice(0))
        for (const { slot, name } of rows) this.#rows.deleteLast(slot, Table.report, name);
    }
    const lots = this.#inBatch;
    if (lots.length === 0) return undefined;
    this.#inBatch = [];
    for (const [recipient] of lots) recipient.open = undefined;
    return () => {
      for (const [{ connection }, lot, writer] of lots) {
        lot.isCommitted = true;
        connection?.notify('reports', { lot: lot.number, dispatches: writer.view() });
      }
    };
  }

  /** Puts a row into a lot, and returns the writer to which its bytes go. */
  #keep(recipient: Recipient, slot: number, name: string): Writer {
    if (!recipient.open || recipient.open.writer.length > lotBytesMax) {
      const lot = { number: ++this.#lastLot, rows: [], isCommitted: false };
      recipient.open = { lot, writer: new Writer() };
      recipient.lots.set(lot.number, lot);
      this.#inBatch.push([recipient, lot, recipient.open.writer]);
    }
    recipient.open.lot.rows.push({ slot, name });
    recipient.reports++;
    return recipient.open.writer;
  }

  #recipient(client: string): Recipient {
    let recipient = this.#byClient.get(client);
    if (!recipient) {
      recipient = {
        connection: undefined,
        lastSeenMs: this.#clock.now(),
        lots: new Map(),
        reports: 0,
        open: undefined,
      };
      this.#byClient.set(client, recipient);
    }
    return recipient;
  }
}
