// Starts to listen on a Node whose internals have changed in one way after another, and reports how each start ends.
import net from 'node:net';
import { devNull } from 'node:os';
import { Keyring } from '../../../src/wire/keyring.ts';
import { listen, receiveLinks } from '../../../src/wire/listener.ts';

const probe = net.connect(devNull).on('error', () => {});
const pipes = Object.getPrototypeOf(probe._handle);
const streams = Object.getPrototypeOf(pipes);
const { writeUtf8String, constructor: Pipe } = pipes;
const { Socket } = net;

const changes = {
  nothing: [{}, 'nothing'],
  'no open': [pipes, 'open', undefined],
  'open fails': [pipes, 'open', () => -22],
  'readStop does nothing': [streams, 'readStop', () => 0],
  'writes bear no handle': [
    streams,
    'writeUtf8String',
    function (request, text) {
      return writeUtf8String.call(this, request, text);
    },
  ],
  'other kinds of pipe': [pipes, 'constructor', new Proxy(Pipe, { construct: () => new Pipe(0) })],
  'no handle option': [net, 'Socket', new Proxy(Socket, { construct: () => new Socket() })],
  'no manualStart': [net, 'Socket', new Proxy(Socket, { construct: (_, [{ handle }]) => new Socket({ handle }) })],
};

const keys = new Keyring(['the secret of the cluster under test']);
const outcomes = {};
for (const [change, [owner, name, value]] of Object.entries(changes)) {
  const original = owner[name];
  owner[name] = value;
  const receiver = await receiveLinks(keys, () => {});
  try {
    (await listen({ address: '127.0.0.1:0', keys, onLink() {}, handOver: receiver.handOver })).close();
    outcomes[change] = 'listens';
  } catch (error) {
    outcomes[change] = `${error.code}: ${error.message}`;
  }
  receiver.close();
  owner[name] = original;
}
console.log(JSON.stringify(outcomes));
