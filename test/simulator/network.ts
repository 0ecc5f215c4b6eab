import { SlotmeshError } from '../../src/base/errors.ts';
import type { Random } from '../../src/base/random.ts';
import type { Bearer, Channel, Link, Network, Role } from '../../src/base/world.ts';
import type { Scheduler, SimulatedClock } from './clock.ts';

/** May be changed while a simulation runs. */
export interface Weather {
  delayMinMs: number;
  delayMaxMs: number;
  /** The chance that a frame is lost. As on TCP, that stalls its link or resets it, and never leaves a gap. */
  loss: number;
  /** The part of the losses that reset. */
  resets: number;
  stallMaxMs: number;
}

/** The wires between simulated processes. Partitions are between addresses, so they outlast a restart. */
export class SimulatedNetwork {
  readonly scheduler: Scheduler;
  readonly random: Random;
  readonly weather: Weather;
  /** Sees each frame as it is sent, and again as it arrives. */
  onTraffic: ((address: string, way: 'sent' | 'received', frame: Buffer) => void) | undefined;
  readonly #endpoints = new Map<string, Endpoint>();
  readonly #cuts = new Set<string>();
  readonly #rejections = new Set<string>();
  #waiting: (() => void)[] = [];

  constructor(scheduler: Scheduler, random: Random, weather: Partial<Weather> = {}) {
    this.scheduler = scheduler;
    this.random = random;
    this.weather = { delayMinMs: 0.1, delayMaxMs: 0.5, loss: 0, resets: 0.3, stallMaxMs: 400, ...weather };
  }

  /** Gives a process its place on the network, in the stead of any earlier one at that address. */
  attach(address: string, clock: SimulatedClock, role: Role = 'secret', bearer?: Bearer): Endpoint {
    const endpoint = new Endpoint(this, address, clock, role);
    endpoint.bearer = bearer;
    this.#endpoints.set(address, endpoint);
    return endpoint;
  }

  endpointAt(address: string): Endpoint | undefined {
    return this.#endpoints.get(address);
  }

  /** One way: what `from` sends to `to` waits until `heal`. */
  cut(from: string, to: string): void {
    this.#cuts.add(`${from} ${to}`);
  }

  /** Both ways, between every address of one side and every address of the other. */
  partition(side: readonly string[], otherSide: readonly string[]): void {
    for (const one of side) {
      for (const other of otherSide) {
        this.cut(one, other);
        this.cut(other, one);
      }
    }
  }

  /** As a firewall that answers for a live process: to the others it has crashed, and it hears nothing of that. */
  reject(address: string, others: readonly string[]): void {
    for (const other of others) {
      this.cut(address, other);
      this.#rejections.add(`${other} ${address}`);
      for (const link of [...(this.endpointAt(other)?.links ?? [])]) if (link.to === address) link.sever();
    }
  }

  isRejected(from: string, to: string): boolean {
    return this.#rejections.size > 0 && this.#rejections.has(`${from} ${to}`);
  }

  heal(): void {
    this.#cuts.clear();
    this.#rejections.clear();
    for (const retry of this.#waiting.splice(0)) this.scheduler.after(this.delayMs(), retry);
  }

  isCut(from: string, to: string): boolean {
    return this.#cuts.size > 0 && this.#cuts.has(`${from} ${to}`);
  }

  onceHealed(retry: () => void): void {
    this.#waiting.push(retry);
  }

  delayMs(): number {
    const { delayMinMs, delayMaxMs } = this.weather;
    return delayMinMs + this.random() * (delayMaxMs - delayMinMs);
  }
}

/** One process's view of the network. Pausing its clock pauses its links too. */
export class Endpoint implements Network {
  readonly network: SimulatedNetwork;
  readonly address: string;
  readonly clock: SimulatedClock;
  readonly role: Role;
  readonly links = new Set<SimulatedLink>();
  readonly listeners = new Map<Channel, (link: Link) => void>();
  /** Its machine is gone, so nothing answers, not even with a refusal. */
  isSilent = false;
  /** What nodes learn of its token. */
  bearer: Bearer | undefined;

  constructor(network: SimulatedNetwork, address: string, clock: SimulatedClock, role: Role) {
    this.network = network;
    this.address = address;
    this.clock = clock;
    this.role = role;
  }

  listen(channel: Channel, accept: (link: Link) => void): void {
    this.listeners.set(channel, accept);
  }

  dial(address: string, channel: Channel): Link {
    const link = new SimulatedLink(this, address, 'secret');
    link.connect(channel);
    return link;
  }

  /** Crashes the clock too. With `reset`, as kill -9: peers see their links close. Without, as a power cut. */
  crash({ reset = true }: { readonly reset?: boolean } = {}): void {
    this.clock.crash();
    this.listeners.clear();
    this.isSilent = !reset;
    for (const link of [...this.links]) link.die(reset);
  }

  resetLinks(): void {
    for (const link of [...this.links]) link.reset();
  }
}

type Packet = Buffer | 'close' | { readonly open: Channel };

const broken = (why: string): SlotmeshError => new SlotmeshError('UNREACHABLE', why);

class SimulatedLink implements Link {
  readonly role: Role;
  bearer: Bearer | undefined;
  backlogBytes = 0;
  onFrame: (frame: Buffer) => void = () => {};
  onClose: (cause?: SlotmeshError) => void = () => {};
  readonly #home: Endpoint;
  readonly #network: SimulatedNetwork;
  readonly #to: string;
  #peer: SimulatedLink | undefined;
  #outgoing: { readonly packet: Packet; readonly atMs: number }[] = [];
  #isMoving = false;
  #isPaused = false;
  #isClosed = false;
  #isDead = false;

  constructor(home: Endpoint, to: string, role: Role) {
    this.#home = home;
    this.#network = home.network;
    this.#to = to;
    this.role = role;
    home.links.add(this);
  }

  get to(): string {
    return this.#to;
  }

  connect(channel: Channel): void {
    this.#post({ open: channel }, 2 * this.#network.delayMs());
  }

  send(...parts: Uint8Array[]): void {
    if (this.#isClosed) return;
    const { weather, random, onTraffic } = this.#network;
    const isLost = weather.loss > 0 && random() < weather.loss;
    if (isLost && random() < weather.resets) {
      this.reset();
      return;
    }
    const frame = Buffer.concat(parts);
    onTraffic?.(this.#home.address, 'sent', frame);
    this.backlogBytes += frame.length;
    this.#post(frame, isLost ? random() * weather.stallMaxMs : 0);
  }

  pause(): void {
    this.#isPaused = true;
  }

  resume(): void {
    this.#isPaused = false;
    if (this.#peer) this.#peer.#move();
  }

  close(): void {
    this.#end(undefined);
  }

  /** What is still on its way from this end is lost. */
  reset(): void {
    this.#outgoing = [];
    this.#end(broken('the link was reset'));
  }

  /** Only this end hears of it. */
  sever(): void {
    this.reset();
    this.#outgoing = [];
  }

  die(reset: boolean): void {
    if (reset) this.close();
    else this.#outgoing = [];
    this.#isClosed = true;
    this.#isDead = !reset;
  }

  #end(cause: SlotmeshError | undefined): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#home.links.delete(this);
    this.#post('close', 0);
    this.resume();
    this.#home.clock.soon(() => this.onClose(cause));
  }

  #post(packet: Packet, extraMs: number): void {
    if (this.#home.clock.state === 'crashed' && packet !== 'close') return;
    this.#outgoing.push({ packet, atMs: this.#network.scheduler.nowMs + this.#network.delayMs() + extraMs });
    this.#move();
  }

  #move(): void {
    if (this.#isMoving || this.#outgoing.length === 0) return;
    this.#isMoving = true;
    this.#network.scheduler.at(this.#outgoing[0]!.atMs, this.#arrive);
  }

  readonly #arrive = (): void => {
    const packet = this.#outgoing[0]?.packet;
    const from = this.#home.address;
    if (packet && !this.#peer && this.#network.isRejected(from, this.#to)) {
      this.sever();
      return;
    }
    // A handshake needs both ways.
    if (this.#network.isCut(from, this.#to) || (!this.#peer && this.#network.isCut(this.#to, from))) {
      this.#network.onceHealed(this.#arrive);
      return;
    }
    this.#isMoving = false;
    const peer = this.#peer;
    if (!packet || (peer ? peer.#isPaused : false)) return;
    this.#outgoing.shift();
    if (Buffer.isBuffer(packet)) this.backlogBytes -= packet.length;
    this.#move();
    if (packet !== 'close' && !Buffer.isBuffer(packet)) this.#open(packet.open);
    else if (!peer) return;
    else if (peer.#isDead) this.#meetSuccessor();
    else peer.#home.clock.enter(() => peer.#receive(packet));
  };

  #open(channel: Channel): void {
    const target = this.#network.endpointAt(this.#to);
    const accept = target?.listeners.get(channel);
    if (target && accept) {
      const peer = new SimulatedLink(target, this.#home.address, this.#home.role);
      peer.bearer = this.#home.bearer;
      peer.#peer = this;
      this.#peer = peer;
      target.clock.enter(() => accept(peer));
    } else if (target?.isSilent) {
      this.#peer = new SimulatedLink(target, this.#home.address, this.#home.role);
      this.#peer.die(false);
    } else {
      this.#end(broken(`${this.#to} refused the connection`));
    }
  }

  /** A machine that has started again answers the packets of its last incarnation with a reset. */
  #meetSuccessor(): void {
    if (!this.#network.endpointAt(this.#to)?.isSilent) this.reset();
  }

  #receive(packet: Buffer | 'close'): void {
    if (this.#isClosed) return;
    if (packet === 'close') {
      this.#end(undefined);
      return;
    }
    this.#network.onTraffic?.(this.#home.address, 'received', packet);
    try {
      this.onFrame(packet);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      this.#end(error);
    }
  }
}
