import { fileURLToPath } from 'node:url';
import { packageFile } from './installation.ts';

/** Node.js itself and installed packages work for the app and for us alike. */
export type Author = 'app' | 'slotmesh' | 'package' | 'node';

/** A frame names its file by URL, or names the source by its path once a source map has been applied. */
const ownPlaces = [new URL('..', import.meta.url), packageFile('src/')].flatMap((url) => [
  url.href,
  fileURLToPath(url),
]);

/** The frames of an error's stack that name a place, each with whose code is there. */
export function framesOf({ stack }: Error): { text: string; author: Author }[] {
  return (String(stack).match(/^[ \t]+at .*:\d+:\d+\)?$/gm) ?? []).map((text) => ({ text, author: authorOf(text) }));
}

function authorOf(frame: string): Author {
  if (ownPlaces.some((place) => frame.includes(place))) return 'slotmesh';
  if (/[( ]node:/.test(frame)) return 'node';
  return /[/\\]node_modules[/\\]/.test(frame) ? 'package' : 'app';
}
