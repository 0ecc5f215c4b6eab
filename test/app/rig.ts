import { defineApp, SlotmeshError } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { expect, onTestFinished } from 'vitest';

export const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];

/** Runs units, or a whole app, until the test ends. */
export async function start(units, { topics = [], ...options } = {}) {
  const running = await testApp(Array.isArray(units) ? defineApp({ units, topics }) : units, options);
  onTestFinished(running.close);
  return running;
}

export async function all(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** The error with which a call fails. */
export async function failure(promise) {
  const error = await promise.then(
    (value) => ({ resolvedWith: value }),
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(SlotmeshError);
  return error;
}

/** A promise that the test resolves. */
export function gate() {
  let open = (_?: unknown) => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
