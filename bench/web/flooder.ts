// A process of its own, so that its work does not delay the page that is timed. It prints a count each tenth of a second.
import { floods } from './floods.ts';
import { openMany, openPage } from './site.ts';

const connections = 8;
const { width, step } = floods[process.argv[2]!]!;
const pages = await openMany(connections, () => openPage([process.argv[3]!], process.env.TOKEN!));

let served = 0;
setInterval(() => console.log(served), 100);
await Promise.all(
  Array.from({ length: connections * width }, async (_, loop) => {
    for (;;) await step(pages[loop % connections]!, () => served++);
  }),
);
