FROM node:22-slim AS build
WORKDIR /app
COPY package*.json kube-ccm-*.tgz ./
RUN npm install --ignore-scripts
COPY tsconfig.json ./
COPY src src
COPY test test
# One file starts faster than hundreds. A package that cannot be bundled needs an --external in package.json.
RUN npm run build && npm run bundle && npm prune --omit=dev

FROM node:22-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist/bundle.mjs dist/
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 10258
ENTRYPOINT ["node", "dist/bundle.mjs"]
