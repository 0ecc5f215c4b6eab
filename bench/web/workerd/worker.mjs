import { DurableObject } from 'cloudflare:workers';

/** The runtime holds a reply back until the write before it is stored. */
export class Counter extends DurableObject {
  #total = this.ctx.storage.kv.get('total') ?? 0;

  fetch() {
    const [theirs, ours] = Object.values(new WebSocketPair());
    this.ctx.acceptWebSocket(ours);
    return new Response(null, { status: 101, webSocket: theirs });
  }

  webSocketMessage(socket, message) {
    const { id, n } = JSON.parse(message);
    this.#total += n;
    this.ctx.storage.kv.put('total', this.#total);
    socket.send(JSON.stringify({ id, total: this.#total }));
  }
}

export default {
  fetch: (request, env) => env.COUNTERS.getByName(new URL(request.url).pathname).fetch(request),
};
