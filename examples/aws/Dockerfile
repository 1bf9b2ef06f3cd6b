# The image of kube-ccm-aws. From the root of a checkout: docker build -f examples/aws/Dockerfile -t kube-ccm-aws .
FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY src src
# One file starts faster than thousands. CommonJS packages in it need `require`.
RUN npx esbuild src/bin/kube-ccm-aws.ts --bundle --platform=node --format=esm --outdir=dist/bin \
  --external:@kubernetes/client-node \
  --banner:js="import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);"
# The packages stay for image scanners. The AWS SDK is an optional peer, and pruning keeps only a required one.
RUN npm pkg delete devDependencies peerDependenciesMeta && npm prune --ignore-scripts --no-audit --no-fund

FROM node:22-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 10258
ENTRYPOINT ["node", "dist/bin/kube-ccm-aws.js"]
