// The same workflow as bench/apps/checkout.ts. Run: node service.mjs PORT
// It is JavaScript, since the SDK is not there for the type checker until the benchmark has installed it.
import { createServer } from 'node:http2';
import { createEndpointHandler, object, workflow } from '@restatedev/restate-sdk';

// The SDK needs this of Node 22, and both systems are to run on the same Node.
Promise.withResolvers ??= () => {
  const parts = {};
  parts.promise = new Promise((resolve, reject) => {
    parts.resolve = resolve;
    parts.reject = reject;
  });
  return parts;
};

const totalsNamed = (name) =>
  object({
    name,
    handlers: {
      async add(ctx, amount) {
        const total = ((await ctx.get('total')) ?? 0) + amount;
        ctx.set('total', total);
        return total;
      },
    },
  });

const [stock, accounts] = ['stock', 'accounts'].map(totalsNamed);

const checkout = workflow({
  name: 'checkout',
  handlers: {
    async run(ctx, { id, sku, qty, account, cents }) {
      const reserved = await ctx.objectClient(stock, sku).add(qty);
      const spent = await ctx.objectClient(accounts, account).add(cents);
      const payment = await ctx.run('charge', async () => `paid ${id}`);
      return { reserved, spent, payment };
    },
  },
});

createServer(createEndpointHandler({ services: [checkout, stock, accounts] })).listen(process.argv[2], '127.0.0.1');
