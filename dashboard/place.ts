// What the page shows is named after the `#`, so that reloading and going back work, and every way on is a link.
import { encodeQuery, type Query } from './api.ts';

export function currentPlace(): Query {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** Within one view, all that `changes` does not name is kept. */
export function linkTo(changes: Query): string {
  const place = currentPlace();
  const kept = 'view' in changes && changes.view !== place.view ? {} : place;
  return `#${encodeQuery({ ...kept, ...changes })}`;
}

export function goTo(changes: Query): void {
  location.hash = linkTo(changes);
}
