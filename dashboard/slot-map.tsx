import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ClusterStatus } from '../src/client/status.ts';
import type { Layout } from '../src/gateway/dashboard/layout.ts';
import { colourOf, themeColour } from './colours.ts';
import { isIdle } from './coverage.ts';
import { count } from './format.ts';
import { Card, stepped } from './parts.tsx';
import { type Reading, Shown } from './reading.tsx';

/** How long a slot that has changed hands stays lit. */
const glowMs = 2500;
const widthPixels = 1536;
const aspect = 2.25;

interface SlotMapProps {
  readonly layout: Reading<Layout>;
  readonly status: ClusterStatus;
  readonly picked: string | undefined;
}

export function SlotMap({ layout, status, picked }: SlotMapProps): VNode {
  const idle = status.nodes.filter(isIdle).map(({ id }) => id);
  const served = useMemo(() => layout.value && without(idle, layout.value), [layout.value, JSON.stringify(idle)]);
  return (
    <Card title="Slots" note={`${count(status.slots)}, by owner`} span={5}>
      <Shown reading={{ ...layout, value: served }}>{(value) => <Squares layout={value} picked={picked} />}</Shown>
    </Card>
  );
}

/** The layout in which these nodes neither own nor get a slot. One that is unserved does not move. */
function without(nodes: readonly string[], layout: Layout): Layout {
  const unlessIdle = (member: number): number => (nodes.includes(layout.members[member]!) ? -1 : member);
  const owners = layout.owners.map(unlessIdle);
  return { ...layout, owners, targets: layout.targets.map((to, slot) => (owners[slot]! < 0 ? -1 : unlessIdle(to))) };
}

function Squares({ layout, picked }: { layout: Layout; picked: string | undefined }): VNode {
  const { members, owners, targets, thin } = layout;
  const canvas = useRef<HTMLCanvasElement>(null);
  const [pointed, setPointed] = useState<number>();
  const movedAtMs = useMoves(layout);
  const columns = Math.ceil(Math.sqrt(owners.length * aspect));
  const side = Math.max(1, Math.floor(widthPixels / columns));

  useEffect(() => {
    const pen = canvas.current?.getContext('2d');
    if (!pen) return undefined;
    let frame = 0;
    const paint = (): void => {
      const nowMs = performance.now();
      const glowOf = (slot: number): number => Math.max(0, 1 - (nowMs - movedAtMs[slot]!) / glowMs);
      draw(pen, layout, { columns, side, picked, pointed, glowOf });
      if (owners.some((_, slot) => glowOf(slot) > 0)) frame = requestAnimationFrame(paint);
    };
    paint();
    return () => cancelAnimationFrame(frame);
  }, [layout, picked, pointed]);

  const point = ({ offsetX, offsetY }: PointerEvent): void => {
    const shown = canvas.current!.clientWidth / columns;
    const slot = Math.floor(offsetY / shown) * columns + Math.floor(offsetX / shown);
    setPointed(slot < owners.length ? slot : undefined);
  };
  const describe = (slot: number): string => {
    const [owner = 'unserved', target] = [members[owners[slot]!], members[targets[slot]!]];
    return `slot ${slot}: ${owner}${target ? ` → ${target}` : ''}`;
  };
  const moving = targets.filter((target) => target >= 0).length;
  const unserved = owners.filter((owner) => owner < 0).length;
  return (
    <>
      <canvas
        ref={canvas}
        class="slots"
        width={columns * side}
        height={Math.ceil(owners.length / columns) * side}
        tabIndex={0}
        aria-label="Map of the slots; the arrow keys go from one to the next"
        onFocus={() => setPointed(pointed ?? 0)}
        onBlur={() => setPointed(undefined)}
        onKeyDown={(event) => setPointed(stepped(event, pointed ?? 0, owners.length, columns))}
        onPointerMove={point}
        onPointerLeave={() => setPointed(undefined)}
      />
      <ul class="legend">
        <li class="moving">{count(moving)} moving</li>
        <li class="thin">{count(thin.length)} short of copies</li>
        <li class="unserved">{count(unserved)} unserved</li>
      </ul>
      <output class="dim pointed">{pointed !== undefined && describe(pointed)}</output>
    </>
  );
}

/** By slot: when this page last saw it change hands. */
function useMoves({ members, owners }: Layout): readonly number[] {
  const seen = useRef<{ owner: string | undefined; atMs: number }[]>([]);
  return useMemo(() => {
    seen.current = owners.map((index, slot) => {
      const [owner, before] = [members[index], seen.current[slot]];
      if (!before || owner === undefined) return { owner, atMs: -glowMs };
      return before.owner === owner ? before : { owner, atMs: performance.now() };
    });
    return seen.current.map(({ atMs }) => atMs);
  }, [owners]);
}

interface Drawing {
  readonly columns: number;
  readonly side: number;
  readonly picked: string | undefined;
  readonly pointed: number | undefined;
  glowOf(slot: number): number;
}

function draw(
  pen: CanvasRenderingContext2D,
  layout: Layout,
  { columns, side, picked, pointed, glowOf }: Drawing,
): void {
  const { members, owners, targets } = layout;
  const thin = new Set(layout.thin);
  const [bad, bright] = [themeColour('bad'), themeColour('text')];
  const square = (slot: number, inset: number, colour: string, alpha: number): void => {
    const margin = Math.round(side * inset);
    const size = side - Math.floor(side / 7) - 2 * margin;
    pen.fillStyle = colour;
    pen.globalAlpha = alpha;
    pen.fillRect((slot % columns) * side + margin, Math.floor(slot / columns) * side + margin, size, size);
  };
  pen.clearRect(0, 0, pen.canvas.width, pen.canvas.height);
  for (const [slot, index] of owners.entries()) {
    const [owner, target] = [members[index], members[targets[slot]!]];
    const alpha = picked === undefined || picked === owner ? 1 : 0.12;
    square(
      slot,
      0,
      owner === undefined ? bad : colourOf(owner),
      owner && (target || thin.has(slot)) ? alpha * 0.35 : alpha,
    );
    if (target) square(slot, 0.2, colourOf(target), alpha);
    if (glowOf(slot) > 0) square(slot, 0, bright, alpha * 0.8 * glowOf(slot));
    if (slot === pointed) square(slot, 0, bright, 1);
  }
}
