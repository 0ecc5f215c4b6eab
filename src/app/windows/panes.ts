import type { AnyEvent, EventType } from '../event.ts';
import { timing } from './event-time.ts';
import type { Ledger, Pane, Span, WindowLayout } from './ledger.ts';
import { forgetPanes, keepPane, keptPane, nextRevision } from './revisions.ts';
import { type CloseContext, PaneContext, type WindowContext } from './window-context.ts';
import { type Ctx, closingsMax, type Done, type EventTimeOptions, inTurn, type Rules, Windowing } from './windowing.ts';

type PaneHandler = (payload: never, ctx: WindowContext<never>) => Done;

/** Applies events to a key's windows, and runs `.close`: once, and with `reviseMs` again after late events. */
export class Panes implements Rules {
  readonly layout: WindowLayout;
  readonly emitsKept = false;
  readonly windowing: Windowing;
  readonly handlers = new Map<string, PaneHandler>();
  onClose: ((ctx: CloseContext<never>) => Done) | undefined;

  readonly #reviseMs: number;
  readonly #revise: EventType<{ readonly key: string } & Span>;
  readonly #forget: EventType<{ readonly key: string }>;

  constructor(name: string, layout: WindowLayout, options: EventTimeOptions & { readonly reviseMs?: number }) {
    this.layout = layout;
    this.#reviseMs = options.reviseMs ?? 0;
    this.windowing = new Windowing(name, this, options);
    this.#revise = this.windowing.ownEvent('revise', (span, ledger, ctx) => {
      const pane = nextRevision(ledger, span);
      return () => this.#runClose(pane, ctx);
    });
    this.#forget = this.windowing.ownEvent('forget', (_, ledger, ctx) => {
      const nextMs = forgetPanes(ledger, ctx.now, closingsMax);
      if (nextMs !== undefined) ctx.timer('forget', nextMs - ctx.now, this.#forget, { key: ctx.key });
      return undefined;
    });
  }

  /** An event that is too late for one of its windows is late for all, since a part of it would else be lost without a word. */
  add(
    ledger: Ledger,
    { type, time, payload }: { type: AnyEvent; time: number; payload: unknown },
    missed: readonly Span[],
    ctx: Ctx,
  ): (() => Done) | undefined {
    const revised = missed.map((span) => keptPane(ledger, span));
    if (revised.includes(undefined)) return undefined;
    for (const pane of revised) {
      if (!pane!.isRevised) ctx.emit(this.#revise, { key: ctx.key, start: pane!.start, end: pane!.end });
      pane!.isRevised = true;
    }
    const name = this.layout.keepsEvents ? ctx[timing].storedName(type.name) : type.name;
    const open = this.layout.add(ledger, { name, time, payload }, missed);
    const handler = this.handlers.get(type.name)!;
    const panes = revised.length > 0 ? [...revised, ...open] : open;
    return () => inTurn(panes, (pane) => this.#apply(pane!, handler, payload, new PaneContext(ctx, pane!, time)));
  }

  close(ledger: Ledger, span: Span, ctx: Ctx): () => Done {
    const removed = this.layout.remove(ledger, span);
    if (!removed) throw new Error('the window is no longer kept, or was opened with another size, slide or gap');
    const [pane, events] = removed;
    const handlers = new Map([...this.handlers].map(([name, handler]) => [ctx[timing].storedName(name), handler]));
    const close = (): Done => {
      if (this.#reviseMs > 0 && keepPane(ledger, pane, ctx.now + this.#reviseMs)) {
        ctx.timer('forget', this.#reviseMs, this.#forget, { key: ctx.key });
      }
      return this.#runClose(pane, ctx);
    };
    return () => {
      const applying = inTurn(events, ({ name, time, payload }, index) => {
        const handler = handlers.get(name);
        if (!handler) throw new Error(`the window holds an event "${name}", which it no longer takes`);
        return this.#apply(pane, handler, payload, new PaneContext(ctx, pane, time, index));
      });
      return applying ? applying.then(close) : close();
    };
  }

  #apply(pane: Pane, handler: PaneHandler, payload: unknown, ctx: PaneContext): Done {
    this.layout.defaults.fill(pane.state, pane.deleted);
    const done = handler(payload as never, ctx as never);
    return typeof done?.then === 'function' ? done.then(() => this.#noteDeleted(pane)) : this.#noteDeleted(pane);
  }

  #noteDeleted(pane: Pane): void {
    const deleted = this.layout.defaults.lackedBy(pane.state, pane.deleted);
    if (deleted) pane.deleted = deleted;
    else if (pane.deleted) delete pane.deleted;
  }

  #runClose(pane: Pane, ctx: Ctx): Done {
    this.layout.defaults.fill(pane.state, pane.deleted);
    return this.onClose?.(new PaneContext(ctx, pane, pane.end - 1) as never);
  }
}
