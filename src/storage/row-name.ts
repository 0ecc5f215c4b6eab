import { viewOf } from '../base/bytes.ts';

/** A row's name as UTF-8, in a buffer that is used again. Its head is encoded only when it changes. */
export class RowName {
  bytes = Buffer.alloc(0);
  view = viewOf(this.bytes);
  length = 0;
  #head: string | undefined;
  #headLength = 0;

  readonly #joint: string;

  constructor(joint = '') {
    this.#joint = joint;
  }

  /** The name is the two texts with the joint between them. Joining strings would cost as much as the rest. */
  set(head: string, tail = ''): this {
    const room = 3 * (head.length + this.#joint.length + tail.length);
    if (room > this.bytes.length) {
      this.bytes = Buffer.alloc(room + 256);
      this.view = viewOf(this.bytes);
      this.#head = undefined;
    }
    if (head !== this.#head) {
      this.#headLength = this.#write(this.#joint, this.#write(head, 0));
      this.#head = head;
    }
    this.length = this.#write(tail, this.#headLength);
    return this;
  }

  #write(text: string, at: number): number {
    const { bytes } = this;
    let bits = 0;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      bits |= code;
      bytes[at + index] = code;
    }
    return at + (bits < 0x80 ? text.length : bytes.write(text, at));
  }
}
