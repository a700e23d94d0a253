# In the root of the repository: docker build --file deploy/Dockerfile --tag millrace .
ARG NODE_VERSION=24

FROM node:${NODE_VERSION}-bookworm AS build
WORKDIR /source
COPY . .
RUN npm pack --pack-destination /tmp \
  && npm install --global --prefix /installed --ignore-scripts /tmp/millrace-*.tgz

FROM node:${NODE_VERSION}-bookworm-slim
COPY --from=build /installed /usr/local
# The node reads /app/millrace.config.mjs if it is there, and stores in /app/data unless it is in a cluster.
WORKDIR /app
RUN install --directory --owner node --group node data
VOLUME /app/data
# The image's user "node", by number so that Kubernetes can tell that it is not root.
USER 1000:1000
ENV MILLRACE_HOST=0.0.0.0
# The flag --workers: one for each core that the container may use.
ENV MILLRACE_WORKERS=2
EXPOSE 6020
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
  CMD ["node", "--eval", "fetch('http://127.0.0.1:6020/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["millrace"]
CMD ["start"]
