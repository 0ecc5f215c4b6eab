import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import Plot from 'uplot';
import type { NodeStatus } from '../src/client/status.ts';
import { colourOf, themeColour } from './colours.ts';
import { compact, duration, time } from './format.ts';
import { Card, stepped } from './parts.tsx';
import { commitMs, type Sample } from './samples.ts';

const heightPixels = 170;
/** More lines than this cannot be told apart, so a larger cluster shows its busiest nodes. */
const linesMax = 12;
const spanMinSeconds = 30;

export function Charts({ samples }: { samples: readonly Sample[] }): VNode {
  return (
    <>
      <Card title="Throughput" note="events handled a second, on any hop" span={6}>
        <Chart samples={samples} format={compact} read={(node) => node.eventsPerSecond} />
      </Card>
      <Card title="Latency" note="mean time until a batch is on every copy" span={6}>
        <Chart samples={samples} format={duration} read={(node, before) => commitMs([node], before)} />
      </Card>
    </>
  );
}

interface ChartProps {
  readonly samples: readonly Sample[];
  read(node: NodeStatus, before: Sample | undefined): number | undefined;
  format(value: number | undefined): string;
}

function Chart({ samples, read, format }: ChartProps): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot | undefined>(undefined);
  const holders = samples.at(-1)!.nodes.filter(({ capacity }) => capacity > 0);
  const busiest = new Set(holders.toSorted((a, b) => (b.handled ?? 0) - (a.handled ?? 0)).slice(0, linesMax));
  const ids = holders.filter((node) => busiest.has(node)).map(({ id }) => id);

  useEffect(() => {
    const element = frame.current!;
    const made = new Plot(optionsFor(ids, element.clientWidth, format), [[]], element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: heightPixels }));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [ids.join()]);

  useEffect(() => {
    const lineOf = (id: string): (number | null)[] =>
      samples.map(({ nodes }, at) => {
        const node = nodes.find((each) => each.id === id);
        return (node && read(node, samples[at - 1])) ?? null;
      });
    plot.current!.setData([samples.map(({ wallMs }) => wallMs / 1000), ...ids.map(lineOf)]);
  }, [samples]);

  const step = (event: KeyboardEvent): void => {
    const made = plot.current!;
    const at = stepped(event, made.cursor.idx ?? samples.length, samples.length);
    made.setCursor({ left: made.valToPos(samples[at]!.wallMs / 1000, 'x'), top: 0 });
  };
  return (
    <figure
      class="chart"
      ref={frame}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys move its cursor, as a pointer does
      tabIndex={0}
      aria-label="Chart; the arrow keys go from one reading to the next"
      onKeyDown={step}
      onBlur={() => plot.current!.setCursor({ left: -1, top: -1 })}
    />
  );
}

function optionsFor(ids: readonly string[], width: number, format: ChartProps['format']): Plot.Options {
  const axis = {
    stroke: () => themeColour('dim'),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    ticks: { show: false },
  };
  return {
    width,
    height: heightPixels,
    padding: [8, 24, 0, 0],
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - spanMinSeconds), last] },
      y: { range: (_, __, most) => [0, 1.15 * most || 1] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 90,
        grid: { show: false },
        values: (_, ticks) => ticks.map((tick) => time(tick * 1000)),
      },
      {
        ...axis,
        size: 56,
        grid: { stroke: () => themeColour('line'), width: 1 },
        values: (_, ticks) => ticks.map(format),
      },
    ],
    legend: { markers: { width: 0, fill: (_, line) => colourOf(ids[line - 1]!) } },
    series: [
      {},
      ...ids.map((id) => ({
        label: id,
        stroke: colourOf(id),
        width: 1.75,
        // A reading between two gaps has no line to show it.
        points: { show: true, size: 2.5, width: 0, fill: colourOf(id) },
        value: (_: Plot, value: number | null) => (value === null ? '' : format(value)),
      })),
    ],
  };
}
