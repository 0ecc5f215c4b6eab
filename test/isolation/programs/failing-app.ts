import { defineApp, event, unit } from 'slotmesh';

export const Charge = event<{ key: string; isAsync?: boolean }>('charge', { key: 'key' }).returns<string>();

/** Fails as `fetch` does: the reason is two causes down. */
function callTheBank(): never {
  const refused = Object.assign(new Error('nobody listens'), { code: 'ECONNREFUSED' });
  throw new TypeError('fetch failed', { cause: new Error('the socket was closed', { cause: refused }) });
}

const billing = unit('billing').on(Charge, ({ isAsync }) =>
  isAsync ? new Promise(setImmediate).then(callTheBank) : callTheBank(),
);

export default defineApp({ units: [billing] });
