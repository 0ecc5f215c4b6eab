import { defineApp, event, unit } from 'slotmesh';

export const Hit = event<{ key: string }>('hit', { key: 'key' });

const never = new Int32Array(new SharedArrayBuffer(4));

/** Keeps its thread for half a millisecond without using a core, so that eight busy nodes fit on a small machine. */
const work = unit('work').on(Hit, () => {
  Atomics.wait(never, 0, 0, 0.5);
});

export default defineApp({ units: [work] });
