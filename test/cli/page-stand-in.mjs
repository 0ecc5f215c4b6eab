// Stands in for a browser, in a worker thread. It loads the page at `workerData`, and knows only paragraphs, buttons and
// one script. It posts the page's text whenever that changes, and clicks the button at each message.
import { parentPort, workerData as url } from 'node:worker_threads';
import { WebSocket } from 'ws';

const fetchAbsolute = fetch;
const textAt = async (path) => (await fetch(path)).text();

globalThis.fetch = (path) => fetchAbsolute(new URL(path, url));
globalThis.WebSocket = class extends WebSocket {
  constructor(address) {
    super(address, { origin: new URL(url).origin });
  }
};

const html = await textAt(url);
const elements = [...html.matchAll(/<(p|button) id="(\w+)">(.*?)</g)].map(([, tag, id, text]) => ({
  tag,
  id,
  text,
  set textContent(value) {
    this.text = value;
    const lines = elements.map(({ tag, text }) => (tag === 'button' ? `[${text}]` : text));
    parentPort.postMessage(lines.filter(Boolean).join('\n'));
  },
}));
globalThis.document = { getElementById: (id) => elements.find((element) => element.id === id) };
parentPort.on('message', () => elements.find(({ tag }) => tag === 'button').onclick());

const script = await textAt(/<script type="module" src="(.+?)"/.exec(html)[1]);
await import(`data:text/javascript,${encodeURIComponent(script)}`);
