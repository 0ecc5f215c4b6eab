import type { ComponentChildren, VNode } from 'preact';
import { colourOf } from './colours.ts';

interface CardProps {
  readonly title: string;
  readonly note?: ComponentChildren;
  /** Columns out of twelve. */
  readonly span: 4 | 5 | 6 | 7 | 12;
  readonly children: ComponentChildren;
}

export function Card({ title, note, span, children }: CardProps): VNode {
  return (
    <section class={`card span-${span}`} aria-label={title}>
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

/** A heading that starts with `#` is of a column of numbers. */
export function Table({ head, empty, children }: { head: string[]; empty: string; children: VNode[] }): VNode {
  if (children.length === 0) return <p class="empty">{empty}</p>;
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {head.map((name) => (
              <th key={name} class={name.startsWith('#') ? 'number' : undefined}>
                {name.replace('#', '')}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
