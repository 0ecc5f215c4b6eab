/** Told apart on both backgrounds. None is the red that means trouble. */
const palette = ['#5b8def', '#2fb8a0', '#e8a545', '#d478dc', '#a3c04e', '#7fd3f0', '#c98a62', '#9aa5bd'];
const goldenAngle = 137.5;
const given = new Map<string, string>();

/** A node keeps its colour for as long as the page is open, whoever joins or leaves. */
export function colourOf(node: string): string {
  if (!given.has(node)) given.set(node, palette[given.size] ?? `hsl(${given.size * goldenAngle} 55% 60%)`);
  return given.get(node)!;
}

/** For a canvas, which cannot use the style sheet's variables itself. */
export function themeColour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}
