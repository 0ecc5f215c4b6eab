import { type App, publicEvents } from '../../app/app.ts';
import { jsonSchemaOf } from '../../app/json-schema.ts';
import { aliasesOf, shownName } from '../../app/renames.ts';
import type { AppOutline } from '../../wire/calls.ts';

/** What the command and the gateway need to know of an app that they have not loaded. */
export function outlineOf(app: App, switches = 0): AppOutline {
  const renamedTopics = [...app.topics].flatMap(([name, { name: storedAs }]) => {
    const aliases = aliasesOf(app.topics, name);
    return aliases.length > 0 ? [{ names: [name, ...aliases], storedAs }] : [];
  });
  return {
    switches,
    events: publicEvents(app).map((event) => ({
      name: shownName(event),
      ...(aliasesOf(app.routes, shownName(event)).length > 0 && { aliases: aliasesOf(app.routes, shownName(event)) }),
      keyField: typeof event.key === 'string' ? event.key : undefined,
      isKeyed: event.key !== undefined,
      hasSchema: event.schema !== undefined,
      jsonSchema: jsonSchemaOf(event),
    })),
    units: [...app.units].map(([name, { state, bindings, indexes, isWorkflow }]) => ({
      name,
      ...(aliasesOf(app.units, name).length > 0 && { aliases: aliasesOf(app.units, name) }),
      hasState: state !== undefined,
      events: bindings.filter(({ event }) => !event.isPrivate).map(({ event }) => event.name),
      indexes: Object.keys(indexes),
      ...(isWorkflow && { isWorkflow }),
    })),
    topics: [...app.topics.keys()],
    ...(renamedTopics.length > 0 && { renamedTopics }),
  };
}
