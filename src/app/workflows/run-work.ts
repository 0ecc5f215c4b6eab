import type { Work } from './work.ts';

type Member = Exclude<keyof Work, 'key' | 'subject' | 'version'>;

/** Does what a function asks of its `work`. */
export type Worker = Record<Member, (...parameters: never[]) => unknown>;

/** A run's `work`. As those of `ctx`, its functions are getters: they work when destructured, and a run keeps none. */
export class RunWork implements Work {
  readonly key: string;
  readonly subject: string | undefined;
  readonly version: number;
  readonly #worker: Worker;

  constructor(worker: Worker, key: string, subject: string | undefined, version: number) {
    this.#worker = worker;
    this.key = key;
    this.subject = subject;
    this.version = version;
  }

  get call(): Work['call'] {
    return this.#worker.call.bind(this.#worker) as never;
  }

  get undo(): Work['undo'] {
    return this.#worker.undo.bind(this.#worker) as never;
  }

  get step(): Work['step'] {
    return this.#worker.step.bind(this.#worker) as never;
  }

  get sleep(): Work['sleep'] {
    return this.#worker.sleep.bind(this.#worker) as never;
  }

  get wait(): Work['wait'] {
    return this.#worker.wait.bind(this.#worker) as never;
  }

  get now(): Work['now'] {
    return this.#worker.now.bind(this.#worker) as never;
  }

  get random(): Work['random'] {
    return this.#worker.random.bind(this.#worker) as never;
  }
}
