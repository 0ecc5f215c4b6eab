// Charts as plain SVG, for the docs. Run what draws them from the project's root.
import { writeFileSync } from 'node:fs';

export interface Panel {
  readonly title: string;
  readonly xLabel: string;
  readonly xTicks: readonly number[];
  readonly yTicks: readonly number[];
  readonly logX?: boolean;
  readonly logY?: boolean;
  /** By name. A name has the same colour in every panel. */
  readonly series: Readonly<Record<string, readonly (readonly [x: number, y: number])[]>>;
}

/** Told apart also by readers who do not see red and green. */
const colours = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#555555'];
const panelWidth = 440;
const panelHeight = 290;
const legendHeight = 40;

/** Writes the panels, two to a row, to `docs/images/NAME.svg`. */
export function writeChart(name: string, panels: readonly Panel[]): void {
  const names = [...new Set(panels.flatMap((panel) => Object.keys(panel.series)))];
  const colourOf = (series: string): string => colours[names.indexOf(series) % colours.length]!;
  const width = 2 * panelWidth;
  const height = legendHeight + Math.ceil(panels.length / 2) * panelHeight;
  const legend = names.map((series, at) => {
    const x = 30 + (at * (width - 40)) / names.length;
    return `<circle cx="${x}" cy="20" r="5" fill="${colourOf(series)}"/>${text(x + 10, 24, 'start', series)}`;
  });
  const drawn = panels.map((panel, at) => {
    const corner = `${(at % 2) * panelWidth} ${legendHeight + (at >> 1) * panelHeight}`;
    return `<g transform="translate(${corner})">\n${drawPanel(panel, colourOf)}\n</g>`;
  });
  writeSvg(name, panels, width, height, [...legend, ...drawn]);
}

export interface BarPanel {
  readonly title: string;
  readonly bars: readonly { readonly label: string; readonly value: number; readonly isOurs: boolean }[];
}

/** Writes the panels, one below the other and each with its longest bar first, to `docs/images/NAME.svg`. */
export function writeBars(name: string, panels: readonly BarPanel[]): void {
  const [width, left, longest, rowHeight] = [2 * panelWidth, 290, 510, 24];
  let y = 0;
  const drawn = panels.flatMap(({ title, bars }) => {
    y += 1.5 * rowHeight;
    const heading = `<g font-weight="bold">${text(left, y, 'start', title)}</g>`;
    const sorted = bars.toSorted((a, b) => b.value - a.value);
    const rows = sorted.flatMap(({ label, value, isOurs }) => {
      y += rowHeight;
      const length = Math.ceil((longest * value) / sorted[0]!.value);
      return [
        text(left - 8, y, 'end', label),
        `<rect x="${left}" y="${y - 13}" width="${length}" height="18" fill="${isOurs ? colours[0] : '#999999'}"/>`,
        text(left + length + 6, y, 'start', value.toLocaleString('en', { maximumSignificantDigits: 3 })),
      ];
    });
    return [heading, ...rows];
  });
  writeSvg(name, panels, width, y + rowHeight, drawn);
}

function writeSvg(
  name: string,
  panels: readonly { title: string }[],
  width: number,
  height: number,
  parts: readonly string[],
): void {
  const svg = [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12">`,
    `<title>${escaped(panels.map((panel) => panel.title).join('; '))}</title>`,
    `<rect width="${width}" height="${height}" fill="white"/>`,
    ...parts,
    '</svg>\n',
  ];
  writeFileSync(`docs/images/${name}.svg`, svg.join('\n'));
}

function drawPanel(panel: Panel, colourOf: (series: string) => string): string {
  const [left, right, top, bottom] = [55, panelWidth - 30, 35, panelHeight - 50];
  const xOf = scale(panel.xTicks, panel.logX, left, right);
  const yOf = scale(panel.yTicks, panel.logY, bottom, top);
  // The first series is drawn last, so that no other hides it.
  const lines = Object.entries(panel.series)
    .reverse()
    .flatMap(([series, points]) => [
      `<polyline points="${points.map(([x, y]) => `${xOf(x)},${yOf(y)}`).join(' ')}" fill="none" stroke="${colourOf(series)}" stroke-width="2"/>`,
      ...points.map(([x, y]) => `<circle cx="${xOf(x)}" cy="${yOf(y)}" r="3" fill="${colourOf(series)}"/>`),
    ]);
  return [
    `<g font-weight="bold">${text(left, 18, 'start', panel.title)}</g>`,
    text((left + right) / 2, bottom + 36, 'middle', panel.xLabel),
    ...panel.xTicks.map((x) => text(xOf(x), bottom + 18, 'middle', x.toLocaleString('en'))),
    ...panel.yTicks.map((y) => text(left - 8, yOf(y) + 4, 'end', y.toLocaleString('en'))),
    ...panel.yTicks.map((y) => `<path d="M${left} ${yOf(y)}H${right}" stroke="#ddd"/>`),
    ...lines,
  ].join('\n');
}

/** Maps the first tick to `from` and the last to `to`. */
function scale(ticks: readonly number[], isLog = false, from: number, to: number): (value: number) => number {
  const warp = isLog ? Math.log : Number;
  const [low, high] = [warp(ticks[0]!), warp(ticks.at(-1)!)];
  return (value) => Math.round(10 * (from + ((warp(value) - low) / (high - low)) * (to - from))) / 10;
}

function text(x: number, y: number, anchor: string, content: string): string {
  return `<text x="${x}" y="${y}" text-anchor="${anchor}">${escaped(content)}</text>`;
}

function escaped(content: string): string {
  return content.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
}
