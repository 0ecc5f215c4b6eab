// Dials a server that greets like a node, has a certificate that this process trusts, and does not know the key.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import tls from 'node:tls';
import { greeting } from '../../../src/wire/handshake.ts';
import { tlsNetwork } from '../../../src/wire/network.ts';

const [key, cert] = ['key', 'cert'].map((name) => readFileSync(join(process.argv[2], name)));
const secure = tls.createServer({ key, cert }, (socket) => socket.on('error', () => {}).end());
const greeter = net.createServer((socket) => {
  socket.once('data', () => {
    socket.write(greeting('data'));
    secure.emit('connection', socket);
  });
});
await Promise.all([secure, greeter].map((server) => once(server.listen(0, '127.0.0.1').unref(), 'listening')));

const ordinary = tls.connect({ host: '127.0.0.1', port: secure.address().port, servername: 'localhost' }).resume();
await once(ordinary, 'secureConnect');

const link = tlsNetwork({ secrets: ['s'.repeat(32)] }).dial(`127.0.0.1:${greeter.address().port}`, 'data');
link.onClose = (cause) =>
  console.log(JSON.stringify({ isTrustedByDefault: ordinary.authorized, cause: cause?.message }));
