import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { colourOf } from './colours.ts';

interface CardProps {
  readonly title: string;
  readonly note?: ComponentChildren;
  /** Columns out of twelve. */
  readonly span: 3 | 4 | 5 | 6 | 7 | 12;
  /** What was picked elsewhere on the page for this card to show. The card then comes into view and takes the focus. */
  readonly picked?: string | undefined;
  readonly children: ComponentChildren;
}

export function Card({ title, note, span, picked, children }: CardProps): VNode {
  const card = useRef<HTMLElement>(null);
  useEffect(() => {
    if (picked === undefined || card.current!.contains(document.activeElement)) return;
    // The focus alone would not scroll to the top of a card whose foot is in view.
    card.current!.scrollIntoView();
    card.current!.focus({ preventScroll: true });
  }, [picked]);
  return (
    <section
      class={`card span-${span}${picked === undefined ? '' : ' picked'}`}
      aria-label={title}
      ref={card}
      tabIndex={-1}
    >
      <header>
        <h2>{title}</h2>
        <span class="dim">{note}</span>
      </header>
      {children}
    </section>
  );
}

export function NodeName({ id }: { id: string }): VNode {
  return (
    <span class="node">
      <i style={{ background: colourOf(id) }} />
      {id}
    </span>
  );
}

/** `part` is from 0 to 1. */
export function Bar({ part, node }: { part: number; node: string }): VNode {
  return (
    <span class="bar">
      <i style={{ width: `${100 * Math.min(1, part)}%`, background: colourOf(node) }} />
    </span>
  );
}

/** What may overflow takes the focus, so that the arrow keys scroll it. */
export function Scroll({ kind = '', children }: { kind?: string; children: ComponentChildren }): VNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: not every browser lets the keyboard reach a region that scrolls
    <div class={`scroll ${kind}`} tabIndex={0}>
      {children}
    </div>
  );
}

/** A state, a payload or a stack. */
export function Text({ children }: { children: string }): VNode {
  return (
    <Scroll kind="text">
      <pre>{children}</pre>
    </Scroll>
  );
}

/** A heading that starts with `#` is of a column of numbers. */
export function Table({ head, empty, children }: { head: string[]; empty: string; children: VNode[] }): VNode {
  if (children.length === 0) return <p class="empty">{empty}</p>;
  const names = head.map((name) => name.replace('#', ''));
  // A narrow screen has no room for columns, and the style sheet puts each heading over its cell.
  const labels = Object.fromEntries(names.map((name, at) => [`--head-${at + 1}`, JSON.stringify(name)]));
  return (
    <Scroll>
      <table style={labels}>
        <thead>
          <tr>
            {names.map((name, at) => (
              <th key={name} class={head[at] === name ? undefined : 'number'}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </Scroll>
  );
}

/** Where a key takes a cursor at `at`, among `size` places in rows of `columns`. Other keys leave it where it is. */
export function stepped(event: KeyboardEvent, at: number, size: number, columns = 1): number {
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -size, End: size };
  const step: number | undefined = steps[event.key as keyof typeof steps];
  if (step !== undefined) event.preventDefault();
  return Math.max(0, Math.min(size - 1, at + (step ?? 0)));
}
