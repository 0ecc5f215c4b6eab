// Draws the room. Names go in as `textContent`, so they stay text whatever they hold.
import type { ConnectionState } from 'slotmesh/web';
import type { Player } from '../app.ts';

const byId = (id: string) => document.getElementById(id)!;
const make = <Tag extends keyof HTMLElementTagNameMap>(tag: Tag, properties: Partial<HTMLElementTagNameMap[Tag]>) =>
  Object.assign(document.createElement(tag), properties);
/** Steps of the golden angle keep any number of hues apart. */
const colourOf = (player?: Player) => (player ? `hsl(${205 + player.seat * 137.5} 80% 72%)` : '');

export const nameField = byId('name') as HTMLInputElement;
export const cells = Array.from({ length: 64 }, () => make('button', { disabled: true }));
byId('board').append(...cells);

const connectionTexts = {
  connected: 'Connected',
  reconnecting: 'Cluster away…',
  closed: 'Offline',
};

export function showConnection(state: ConnectionState): void {
  Object.assign(byId('connection'), { className: state, textContent: connectionTexts[state] });
}

let hint = '';

/** With no text, the hint comes back. */
export function tell(text: string, hasFailed = false): void {
  Object.assign(byId('notice'), { className: hasFailed ? 'failed' : '', textContent: text || hint });
}

export function draw({ players, owners }: { players: Map<string, Player>; owners: Map<string, string> }, me: string) {
  for (const [cell, button] of cells.entries()) {
    const owner = players.get(owners.get(String(cell)) ?? '');
    const [initial = ''] = owner?.name ?? '';
    Object.assign(button, {
      disabled: false,
      textContent: initial,
      ariaLabel: `${cell + 1}: ${owner?.name ?? 'free'}`,
    });
    button.style.setProperty('--colour', colourOf(owner));
  }

  const ranking = [...players]
    .map(([id, player]) => ({ ...player, id, score: [...owners.values()].filter((owner) => owner === id).length }))
    .filter(({ tabs, score }) => tabs.length > 0 || score > 0)
    .sort((a, b) => b.score - a.score || a.seat - b.seat);
  const rows = ranking.map((player) => {
    const presence = player.id === me ? 'you' : player.tabs.length > 0 ? 'here' : 'away';
    const row = make('li', { className: presence });
    row.style.setProperty('--colour', colourOf(player));
    row.append(make('bdi', { textContent: player.name }), make('small', { textContent: presence }), `${player.score}`);
    return row;
  });
  byId('players').replaceChildren(...rows);

  // Other players' moves must not undo what is being typed.
  const name = players.get(me)?.name ?? '';
  if (name !== nameField.defaultValue) Object.assign(nameField, { defaultValue: name, value: name, disabled: false });

  const winners = ranking.filter(({ score }) => score === ranking[0]?.score).map(({ name }) => name);
  const isOver = owners.size === cells.length;
  const newHint = isOver
    ? `${winners.join(' and ')} won! A new round starts soon.`
    : 'Take a free cell. The most cells win.';
  if (newHint === hint) return;
  hint = newHint;
  tell('');
}
