import type { JetStreamManager, MsgRequest, StoredMsg, StreamInfo } from '@nats-io/jetstream';

/** A stream as its leader knows it. A consumer may sit on a replica that is behind, so only this says what exists. */
export class Stream {
  readonly name: string;
  readonly #manager: JetStreamManager;
  #created: string | undefined;

  constructor(manager: JetStreamManager, name: string) {
    this.#manager = manager;
    this.name = name;
  }

  /** Throws if the stream is not the one of the first call, since its numbers then mean other messages. */
  async info(): Promise<StreamInfo> {
    const info = await this.#manager.streams.info(this.name);
    this.#created ??= info.created;
    if (info.created !== this.#created) throw new Error('the stream was made anew');
    return info;
  }

  /** The first message of a subject that has this sequence number or a later one. */
  async firstFrom(sequence: number, subject = '>'): Promise<StoredMsg | undefined> {
    // Servers take `next_by_subj` here since 2.9, though the client's types have it only for direct reads.
    const request = { seq: sequence, next_by_subj: subject } as MsgRequest;
    return (await this.#manager.streams.getMessage(this.name, request)) ?? undefined;
  }

  /** When a message was stored, if it is still there. */
  async storedMs(sequence: number): Promise<number | undefined> {
    if (sequence === 0) return undefined;
    return (await this.#manager.streams.getMessage(this.name, { seq: sequence }))?.time.getTime();
  }
}
