# From the root of a checkout: docker build -f deploy/Dockerfile -t slotmesh .
FROM node:22-bookworm-slim AS build
WORKDIR /slotmesh
COPY . .
RUN npm ci --ignore-scripts && npm run build
# The connectors' clients are optional peers, and would go with the development tools. As plain peers they stay.
RUN npm pkg delete devDependencies peerDependenciesMeta && npm prune --ignore-scripts

FROM node:22-bookworm-slim
# A node whose thread is stuck ends itself with SIGKILL, which a container's first process cannot do.
RUN apt-get update \
  && apt-get install -y --no-install-recommends tini \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /slotmesh/package.json /opt/slotmesh/
COPY --from=build /slotmesh/node_modules /opt/slotmesh/node_modules
COPY --from=build /slotmesh/dist /opt/slotmesh/dist
COPY --from=build /slotmesh/examples /opt/slotmesh/examples
RUN chmod +x /opt/slotmesh/dist/cli/main.js \
  && ln -s /opt/slotmesh/dist/cli/main.js /usr/local/bin/slotmesh \
  && install -d -o 1000 -g 1000 /var/lib/slotmesh

# The image's user `node`, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /var/lib/slotmesh
VOLUME /var/lib/slotmesh
ENV SLOTMESH_LISTEN=0.0.0.0:7400 SLOTMESH_HTTP=0.0.0.0:8400 SLOTMESH_DATA=/var/lib/slotmesh/data
EXPOSE 7400 8400
ENTRYPOINT ["tini", "--", "slotmesh"]
CMD ["node"]
