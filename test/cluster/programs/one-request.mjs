// A client for where the test's own process cannot be: in another namespace. Prints the reply or the error's code.
import { connect } from 'slotmesh';

const [address, key, timeoutMs] = process.argv.slice(2);
let client;
try {
  client = await connect(address, { timeoutMs: Number(timeoutMs) });
  const reply = await client.request(await client.event('add'), { key }, { timeoutMs: Number(timeoutMs) });
  console.log(JSON.stringify({ reply }));
} catch ({ code }) {
  console.log(JSON.stringify({ code }));
}
await client?.close({ timeoutMs: 0 });
