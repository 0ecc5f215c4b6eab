import { SlotmeshError } from '../../base/errors.ts';
import type { CompiledApp } from '../../node/deploy/compile-app.ts';
import { exitStatus, onStopSignal } from '../exit.ts';
import type { PlainOptions } from '../serve.ts';
import { SupervisedNode, type Supervision } from './supervised-node.ts';

/** Nodes on this machine, each in a child process. */
export class LocalCluster {
  /** Resolves once all have joined. Rejects if they end first. */
  readonly joined: Promise<void>;
  /** Resolves once no process is left. If one node cannot run, the others are stopped and this rejects. */
  readonly ended: Promise<void>;

  readonly #nodes: readonly SupervisedNode[];
  #app: CompiledApp | undefined;

  constructor(nodes: readonly PlainOptions[], app: CompiledApp | undefined, supervision: Omit<Supervision, 'app'>) {
    this.#app = app;
    this.#nodes = nodes.map((options) => new SupervisedNode(options, { ...supervision, app: () => this.#app }));
    const ends = this.#nodes.map(({ ended }) => ended);
    this.ended = Promise.all(ends).then(
      () => {},
      async (error: unknown) => {
        this.stop('SIGTERM');
        await Promise.allSettled(ends);
        throw error;
      },
    );
    this.joined = this.unlessEnded(Promise.all(this.#nodes.map(({ joined }) => joined)).then(() => {}));
    // A caller may wait for the end alone.
    this.joined.catch(() => {});
  }

  stop(signal: 'SIGTERM' | 'SIGKILL'): void {
    for (const node of this.#nodes) node.stop(signal);
  }

  /** Passes signals on until the nodes have ended: at the first they hand over, and at the second they are killed. */
  untilStopped(): Promise<void> {
    onStopSignal((_, earlier) => {
      if (earlier > 0) process.exitCode = exitStatus.failure;
      this.stop(earlier === 0 ? 'SIGTERM' : 'SIGKILL');
    });
    return this.ended;
  }

  /** The work's result, unless the nodes end first. */
  unlessEnded<Result>(work: Promise<Result>): Promise<Result> {
    const gone = this.ended.then(() => Promise.reject(new SlotmeshError('CLOSED', 'the nodes have stopped')));
    return Promise.race([work, gone]);
  }

  /** Swaps the code of the running nodes, which keep their state. Rejects if it does not load, or would strand data. */
  async reload(app: CompiledApp): Promise<void> {
    // The first decides for all: data comes and goes, and each would else find something different.
    const [first, ...others] = this.#nodes;
    const failure =
      (await first!.reload(app, false)) ??
      (await Promise.all(others.map((node) => node.reload(app, first!.isRunning)))).find(Boolean);
    if (failure) throw new SlotmeshError(failure.code, failure.message);
    this.#app = app;
  }
}
