import { randomUUID } from 'node:crypto';
import type { ConsumerInfo, JetStreamManager, StreamConfig } from '@nats-io/jetstream';
import type { Msg, NatsConnection } from '@nats-io/transport-node';

export interface Message {
  readonly sequence: number;
  readonly storedMs: number;
  readonly subject: string;
  readonly data: Uint8Array;
}

const pageMessagesMax = 500;
/** A server cuts off a client for which it holds 64 MiB, or which takes 10 s over one write. */
const pageBytesMax = 4 * 1024 * 1024;
/** An idle source finds between two pulls that it is caught up, and must do so more than once a second. */
const waitMs = 500;
/** The server ends each pull within `waitMs`, so this much silence means that the consumer has gone. */
const silenceMaxMs = 10 * waitMs;
/** How long the server keeps the consumer of a connector that was killed. */
const idleMaxNanos = 30e9;

/** A temporary pull consumer, of which a connection has one at a time. It acknowledges nothing. */
export class Consumer {
  readonly #nats: NatsConnection;
  readonly #manager: JetStreamManager;
  #creation: Promise<ConsumerInfo> | undefined;
  #delivered = 0;
  #pending = 0;

  constructor(nats: NatsConnection, manager: JetStreamManager) {
    this.#nats = nats;
    this.#manager = manager;
  }

  /** Whether the server knew of no more messages for it. That is a hint: its replica may be behind. */
  get isDrained(): boolean {
    return this.#pending === 0;
  }

  async start(stream: StreamConfig, after: number, subject: string | undefined): Promise<void> {
    await this.delete();
    this.#creation = this.#manager.consumers.add(stream.name, {
      description: 'a Slotmesh source',
      deliver_policy: 'by_start_sequence',
      opt_start_seq: after + 1,
      ack_policy: 'none',
      mem_storage: true,
      inactive_threshold: Math.min(idleMaxNanos, stream.consumer_limits?.inactive_threshold || idleMaxNanos),
      ...(subject && { filter_subject: subject }),
    });
    this.#delivered = 0;
    this.#pending = (await this.#creation).num_pending;
  }

  /**
   * The messages that are waiting, or else the next to come within `waitMs`. The client's `fetch` limits either their
   * number or their bytes, and both are needed: one to return at once, the other to survive large messages.
   */
  async pull(): Promise<Message[]> {
    const { stream_name, name, config } = await this.#creation!;
    const batch = Math.max(1, Math.min(this.#pending, pageMessagesMax, config.max_batch || pageMessagesMax));
    // A message that is larger than a page gives an empty one, and is then pulled alone.
    const request = { batch, expires: waitMs * 1e6, ...(batch > 1 && { max_bytes: pageBytesMax }) };
    const inbox = this.#nats.subscribe(`_INBOX.${randomUUID()}`);
    const silence = setTimeout(() => inbox.unsubscribe(), silenceMaxMs);
    const page: Message[] = [];
    this.#pending = 0;
    try {
      const reply = inbox.getSubject();
      this.#nats.publish(`$JS.API.CONSUMER.MSG.NEXT.${stream_name}.${name}`, JSON.stringify(request), { reply });
      for await (const message of inbox) {
        silence.refresh();
        if (isEndOfPull(message) || page.push(this.#take(message)) === batch) return page;
      }
      if (page.length > 0) return page;
      throw new Error(this.#nats.isClosed() ? 'the connection was lost' : 'the consumer does not answer');
    } finally {
      clearTimeout(silence);
      inbox.unsubscribe();
    }
  }

  /** Never fails: a consumer that cannot be deleted expires. */
  async delete(): Promise<void> {
    const creation = this.#creation;
    await creation?.then(({ stream_name, name }) => this.#manager.consumers.delete(stream_name, name)).catch(() => {});
  }

  #take({ reply = '', subject, data }: Msg): Message {
    // `$JS.ACK.stream.consumer.deliveries.` comes first. The longer form has a domain and an account as well.
    const tokens = reply.split('.');
    const [sequence, delivery, storedNanos, pending] = tokens.slice(tokens.length === 9 ? 5 : 7);
    // Nothing is sent twice, so a message lost on its way calls for a new consumer.
    if (Number(delivery) !== ++this.#delivered) throw new Error('a message was lost on its way');
    this.#pending = Number(pending);
    return { sequence: Number(sequence), storedMs: Number(BigInt(storedNanos!) / 1_000_000n), subject, data };
  }
}

/** Whether this is a status and no message. Throws for one that tells of more than a full page or a wait in vain. */
function isEndOfPull({ reply, headers }: Msg): boolean {
  if (reply) return false;
  const { code, description = '' } = headers ?? {};
  if (code === 408 || /^(message size exceeds maxbytes|batch completed)/i.test(description)) return true;
  throw new Error(`the consumer has ended: ${description.toLowerCase() || 'nothing answers for it'}`);
}
