import type { App } from '../app/app.ts';
import { type Cancel, every, type World } from '../base/world.ts';
import { Container } from '../container/container.ts';
import { Rows } from '../container/rows.ts';
import type { Guard, Surroundings } from '../container/surroundings.ts';
import { Seen } from '../delivery/seen.ts';
import { Journal } from '../replication/journal.ts';
import type { Storage } from '../storage/contract.ts';
import type { Connection } from '../wire/connection.ts';
import { Batches } from './batches.ts';
import { Bundle } from './bundle.ts';
import { CodeGate } from './code-gate.ts';
import { Intake } from './intake.ts';
import { Meter } from './meter.ts';
import { Opening } from './opening.ts';
import { Outbox } from './outbox.ts';
import { Reports } from './reports.ts';
import { Served } from './served.ts';
import { Sweeper } from './sweeper.ts';
import { Tallies } from './tallies.ts';
import { Validation } from './validation.ts';

const choresMs = 1000;

export interface EngineOptions {
  readonly world: World;
  readonly storage: Storage;
  readonly slotCount: number;
  readonly incarnation: string;
  readonly sender: string;
  readonly app: App;
  readonly switches?: number | undefined;
  readonly guard: Guard;
  connect(address: string): Connection<unknown>;
}

/** The path of an event through one life of a node: intake, container, journal, outbox. This file only joins them up. */
export class Engine {
  readonly storage: Storage;
  readonly around: Surroundings & { app: App };
  readonly served: Served;
  readonly journal: Journal;
  readonly container: Container;
  readonly outbox: Outbox;
  readonly reports: Reports;
  readonly tallies: Tallies;
  readonly batches: Batches;
  readonly gate: CodeGate;
  readonly opening: Opening;
  readonly meter: Meter;

  readonly #intake: Intake;
  readonly #validation: Validation;
  readonly #stops: Cancel[];
  #spreadFloor = 1;

  constructor({ world, storage, slotCount, incarnation, sender, app, switches = 0, guard, connect }: EngineOptions) {
    const { clock, log, tracer } = world;
    const retry = (): void => this.batches.retry();
    const wake = (): void => this.batches.wake();
    const served = new Served(slotCount);
    const journal = new Journal(storage, clock, incarnation, () => this.batches.retryJournal());
    const rows = new Rows(storage, journal);
    const tallies = new Tallies(clock);
    const outbox = new Outbox({ clock, sender, journal, tallies, connect, onProgress: retry });
    const reports = new Reports(journal, clock, sender);
    const meter = new Meter(clock, slotCount);
    this.around = {
      app,
      slotCount,
      clock,
      log,
      tracer,
      rows,
      guard,
      sender,
      wake,
      // Until the node has code, what it is sent waits in mailboxes.
      isCongested: () => outbox.isCongested || journal.isSwollen || this.around.app.units.size === 0,
      emit: (from, to, name, trace, source, start, end) => outbox.emit(from, to, name, trace, source, start, end),
      report: (slot, origin, flow, report) => reports.add(slot, origin, flow, report),
      tally: (trace) => tallies.of(trace),
      splitIfLarge: (slot) => this.batches.splitIfLarge(slot),
      beforeTurn: (slot) => meter.startTurn(slot),
      betweenTurns: (slot, key, events) => {
        meter.endTurn(slot, key, events);
        this.batches.splitIfLarge(slot);
      },
    };
    const container = new Container(this.around, storage);
    const seen = new Seen(storage, served.has);
    const intake = new Intake({ clock, seen, container, serves: served.has });
    this.batches = new Batches({ meter, clock, sender, journal, served, intake, container, outbox, reports });
    this.gate = new CodeGate(this.batches, switches);
    this.opening = new Opening({ storage, served, seen, container, outbox, reports, onOpened: wake });
    this.storage = storage;
    this.served = served;
    this.journal = journal;
    this.container = container;
    this.outbox = outbox;
    this.reports = reports;
    this.tallies = tallies;
    this.meter = meter;
    this.#intake = intake;
    this.#validation = new Validation(this.around, container.suspects);

    const sweeper = new Sweeper(this);
    void sweeper.run();
    this.#stops = [every(clock, choresMs, () => this.#doChores()), () => sweeper.stop()];
  }

  /** Takes an `events` frame. */
  receive(from: Connection<unknown>, frame: Buffer): void {
    const bundle = new Bundle(frame, from.link, this.journal, this.around.slotCount);
    const validating = bundle.isFromClient ? this.gate.pass(() => this.#validation.check(bundle.arrivals)) : undefined;
    if (validating) {
      bundle.isValidating = true;
      void validating.then(() => {
        bundle.isValidating = false;
        this.batches.wake();
      });
    }
    this.#intake.add(from, bundle);
    this.batches.wake();
  }

  close(): void {
    for (const stop of this.#stops) stop();
    this.batches.close();
    this.journal.close();
    this.outbox.courier.close();
    this.opening.closeAll();
  }

  #doChores(): void {
    const { journal, outbox, container, served, around } = this;
    this.tallies.tidy();
    this.meter.endPeriod(served.slots);
    if (!this.batches.isReady) return;
    void this.batches.run(() => {
      outbox.tidy();
      this.reports.tidy(served.slots);
      container.topics.expire();
      if (outbox.floor === this.#spreadFloor) return;
      this.#spreadFloor = outbox.floor;
      journal.spreadFloor(around.sender, outbox.floor, served.slots);
    });
  }
}
